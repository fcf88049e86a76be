// Turns a seed into plain data: a tree to start from, and steps. `$WORK` in a path stands for the first `cwd`.
import { drawExec, drawScript } from "./commands.mjs";
import { BAD_NUMBERS, drawContent, drawSize, IMPOSSIBLE_NAMES, ODD_NAMES, PLAIN_NAMES } from "./material.mjs";
import { Random } from "./random.mjs";
import { drawStall } from "./stalls.mjs";

const STEPS = 40;
const TIMES = [0, 1, 1e9 + 0.123456, 1.5e9 + 0.999999, -86400.5];
const SCRIPTS = [
  { path: "script", text: '#!/bin/sh\necho "$0" "$@"', mode: 0o755 },
  { path: "bare-script", text: 'echo "$0" "$@"', mode: 0o755 },
  { path: "bad-script", text: "#!/none\n", mode: 0o755 },
  { path: "unmarked-script", text: "#!/bin/sh\n", mode: 0o644 },
];
/** Only ever read. */
const SYSTEM_PATHS = ["/dev/null", "/proc/version", "/proc/self/none", "/dev/null/x"];

export function drawSequence(seed) {
  const draw = new Draw(new Random(seed));
  const [tree, steps] = [draw.tree(), Array.from({ length: STEPS }, () => draw.step())];
  return { tree, steps: steps.toSpliced(draw.random.below(STEPS), 0, drawStall(draw.random)) };
}

class Draw {
  /** Paths that exist or once did, so that most steps hit something. */
  files = ["a"];
  folders = ["."];
  others = ["b"];
  readers = [];

  constructor(random) {
    this.random = random;
  }

  name() {
    return this.random.pick(this.random.percent(65) ? PLAIN_NAMES : ODD_NAMES);
  }

  known(likely = this.files) {
    return this.random.pick(
      this.random.percent(65) ? likely : this.random.pick([this.files, this.folders, this.others]),
    );
  }

  tree() {
    const { random } = this;
    const entries = random.list(8, 14, () => {
      const path = `${random.pick(this.folders)}/${this.name()}`.replace(/^\.\//, "");
      const entry = (list, fields) => list.push(path) && { path, time: random.pick(TIMES), ...fields };
      const mode = (usual, odd) => (random.percent(18) ? random.pick(odd) : usual);
      const target = () => random.pick([this.name(), `$WORK/${this.known()}`, `$WORK/${path}`, "none/x", "../a", "a/"]);
      return random.weighted([
        [9, () => entry(this.files, { content: drawContent(random, 10), mode: mode(0o644, [0, 0o444, 0o200, 0o600]) })],
        [5, () => entry(this.folders, { folder: true, mode: mode(0o755, [0, 0o555, 0o444, 0o311]) })],
        [5, () => entry(this.others, { link: target() })],
        [1, () => entry(this.others, { fifo: true })],
        [1, () => ({ path, text: "", endsInByte: 0xff })],
      ]);
    });
    return [...entries, ...SCRIPTS.filter(() => random.percent(40))];
  }

  /** It climbs two folders at most, which is what keeps every step inside the sandbox. */
  path(likely = this.files) {
    const { random } = this;
    const plain = random.weighted([
      [70, () => this.known(likely)],
      [12, () => `${this.known(this.folders)}/${this.name()}`],
      [6, () => `${this.known(this.others)}/${this.name()}`],
      [5, () => `${this.known()}/${this.name()}/${this.name()}`],
      [4, () => `${this.known(this.folders)}/${random.pick(IMPOSSIBLE_NAMES)}${random.pick(["", "/a"])}`],
      [1, () => `${`${"p".repeat(199)}/`.repeat(random.pick([19, 21]))}a`],
    ]);
    return random.weighted([
      [76, () => plain],
      [8, () => `${plain}${random.pick(["/", "//", "/.", "/../a", "/none/.."])}`],
      [8, () => `${random.pick(["./", ".//", "../work/", "none/../", "$WORK/", "/$WORK//"])}${plain}`],
      [3, () => `${random.pick(["file://$WORK/", "file://localhost$WORK/", "file://host/"])}${urlPath(plain)}`],
      [3, () => plain.replaceAll("\ufffd", "\ud83d")],
      [3, () => random.pick(["~", "~/", "~/a", "~/d/b", "~a", "~//a"])],
      [2, () => random.pick(["", ".", "..", "../a", "../../b"])],
    ]);
  }

  readPath(likely) {
    return this.random.percent(3) ? this.random.pick(SYSTEM_PATHS) : this.path(likely);
  }

  /** A path for something new, which later steps will come back to. */
  newPath(list) {
    if (this.random.percent(55)) return this.path(list);
    list.push(`${this.random.pick(this.folders)}/${this.name()}`);
    return list.at(-1);
  }

  number(good) {
    return this.random.percent(12) ? this.random.pick(BAD_NUMBERS) : good;
  }

  /** Each flag is true, false or absent, and so may the whole be. */
  flags(...names) {
    if (this.random.percent(20)) return undefined;
    return Object.fromEntries(names.map((name) => [name, this.random.pick([true, true, false, undefined])]));
  }

  content() {
    const { random } = this;
    if (random.percent(25)) return random.pick(["", "needle\n", "\ufeffa\r\nb", "lone \ud83d", "one\nneedle\r\nthree"]);
    return { ...drawContent(random), as: random.pick(["bytes", "view", "text"]) };
  }

  step() {
    const step = this.readers.length > 0 && this.random.percent(27) ? this.onReader() : this.onEnv();
    return this.random.percent(3) ? { ...step, aborted: true } : step;
  }

  onEnv() {
    const { random, files, folders } = this;
    const call = (weight, name, args) => [weight, () => ({ call: name, args: args() })];
    const open = (weight, name, args) => [
      weight,
      () => ({ call: name, args: args(), opens: this.readers.push(name) - 1 }),
    ];
    const affix = () =>
      random.pick([undefined, undefined, "", "x-", "../x", "none/x", ".", "\0", "\ud83d", this.name()]);
    const target = () => ({ path: this.path(folders), ...this.flags("recursive") });
    return random.weighted([
      call(1, "absolutePath", () => [this.path()]),
      call(1, "joinPath", () => [random.list(0, 3, () => this.path())]),
      call(3, "canonicalPath", () => [this.path(this.others)]),
      call(2, "exists", () => [this.readPath()]),
      call(4, "fileInfo", () => [this.path()]),
      call(5, "readTextFile", () => [this.readPath()]),
      call(4, "readBinaryFile", () => [this.readPath()]),
      call(4, "readTextLines", () => [this.readPath(), random.pick([undefined, {}, { maxLines: this.number(2) }])]),
      call(5, "listDir", () => [this.path(folders)]),
      call(8, "writeFile", () => [this.newPath(files), this.content()]),
      call(5, "appendFile", () => [this.newPath(files), this.content()]),
      call(3, "truncateFile", () => [this.path(), this.number(drawSize(random, 15))]),
      call(1, "flushFile", () => [this.path()]),
      call(5, "renameFile", () => [this.path(), this.newPath(random.pick([files, files, folders]))]),
      call(5, "createDir", () => [this.newPath(folders), this.flags("recursive")]),
      call(4, "remove", () => [this.path(random.pick([files, folders])), this.flags("recursive", "force")]),
      call(1, "createTempDir", () => [affix()]),
      call(1, "createTempFile", () => [random.percent(20) ? undefined : { prefix: affix(), suffix: affix() }]),
      call(1, "watch", () => [random.list(0, 2, target)]),
      open(5, "openBinaryReader", () => [this.readPath(), this.flags("noFollow")]),
      open(3, "openTextLineReader", () => [this.readPath()]),
      open(2, "openDirReader", () => [this.path(folders)]),
      [1, () => ({ call: "cwd", args: [`$WORK/${this.known(folders)}${random.pick(["", "/"])}`] })],
      [7, () => drawExec(random, this.known.bind(this), () => this.path(folders))],
      [8, () => this.tool()],
    ]);
  }

  onReader() {
    const { random } = this;
    const reader = Math.max(0, this.readers.length - 1 - random.pick([0, 0, 0, 1, 1, 2]));
    const call = (name, ...args) => ({ call: name, reader, args });
    if (random.percent(7)) return call("close");
    if (this.readers[reader] === "openTextLineReader")
      return { ...call("readLine"), times: random.pick([1, 1, 3, 200]) };
    if (this.readers[reader] === "openDirReader") return call("next", this.number(random.pick([0, 1, 2, 5, 2 ** 40])));
    const size = () => this.number(random.percent(8) ? 2 ** 53 - 1 : drawSize(random, 25));
    const line = () => this.number(random.pick([0, 1, 2, random.below(30), random.below(20_000)]));
    return random.weighted([
      [2, () => call("info")],
      [5, () => call("read", random.percent(40) ? 0 : size(), size())],
      [4, () => call("scanLines", { startLine: line(), endLine: random.percent(40) ? undefined : line() })],
    ]);
  }

  tool() {
    const { random } = this;
    const tool = (name, input) => ({ call: `${name} tool`, input });
    const line = () => (random.percent(50) ? undefined : random.pick([0, 1, 2, 5, 1.5, -1, 3000]));
    const edit = () => ({ oldText: random.pick(["needle", "alpha", "a\nb", "one\nneedle", ""]), newText: "€\nnew" });
    return random.weighted([
      [4, () => tool("read", { path: this.path(), offset: line(), limit: line() })],
      [
        2,
        () => tool("write", { path: this.newPath(this.files), content: random.pick(["", "needle", "\ufeffa\r\nb"]) }),
      ],
      [3, () => tool("edit", { path: this.path(), edits: random.list(1, 1 + random.below(2), edit) })],
      [1, () => tool("bash", { command: drawScript(random, this.known.bind(this)) })],
    ]);
  }
}

function urlPath(path) {
  return path.toWellFormed().split("/").map(encodeURIComponent).join("/");
}
