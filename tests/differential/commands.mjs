// Steps for `exec`. The order between stdout and stderr is a race, so each command that spills writes to one of them.
import { BAD_NUMBERS, drawSize, ODD_NAMES, PLAIN_NAMES } from "./material.mjs";

const quoted = (text) => `'${text.replaceAll("'", `'\\''`)}'`;
const ESCAPES = [
  "\\357\\273\\277",
  "\\342\\202",
  "\\254",
  "\\377",
  "\\360\\237\\230",
  "\\0",
  "\\n",
  "\\r\\n",
  "x",
  "€",
];
const VARIABLES = [{}, { A: "1" }, { A: "", B: "two\nlines €" }, { A: undefined }, { A: "\ud83d" }];
const ODD_VARIABLES = [{ "A=B": "c" }, { "": "x" }, { A: "nul\0" }, { PATH: "" }, { PATH: "/none" }];

/** A script that changes no file. `known()` gives a path of the tree. */
export function drawScript(random, known) {
  const bytes = () => `printf '${random.list(0, 5, () => random.pick(ESCAPES)).join("")}'`;
  const path = quoted(`./${known()}`);
  return random.weighted([
    [4, () => `${bytes()}${random.pick(["", " >&2"])}; exit ${random.pick([0, 0, 1, 127, 255, 256])}`],
    [4, () => `test -f ${path} && cat ${path} 2>&1`],
    [2, () => `yes ${random.pick(["y", "€😀", "''"])} 2>/dev/null | head -c ${drawSize(random, 50)}`],
    [2, () => `printf '[%s]' "$PWD" "$0" "\${A-unset}" "\${B-unset}" "\${HOME-unset}"; read line; echo $?`],
    [1, () => `kill -${random.pick(["TERM", "KILL", "INT", "PIPE", "USR1", "34"])} $$`],
    [1, () => random.pick(["", " ", "if", "no-such-program", "echo \0", "echo \ud83d", "-x", "exec >&- 2>&-"])],
  ]);
}

/** Stays among the plain names of its folder, and never opens what might be a FIFO. */
function drawMutation(random) {
  const [one, other] = [random.pick(PLAIN_NAMES), random.pick(PLAIN_NAMES)];
  return random.pick([
    `test -p ${one} || echo more >> ${one}`,
    `test -p ${one} || : > ${one}`,
    `ln -s ${one} ${other}`,
    `ln ${one} ${other}`,
    `mv -f ${one} ${other}`,
    `chmod ${random.pick(["000", "444", "555", "755", "300"])} ${one}`,
  ]);
}

function drawArgv(random, known) {
  return random.weighted([
    [3, () => ["printf", "[%s]", ...random.list(0, 3, () => random.pick([...ODD_NAMES, "", "\ud83d", "\0"]))]],
    [2, () => [random.pick(["./script", "./bare-script", "./bad-script", "./unmarked-script"]), "one two"]],
    [2, () => ["printenv", "A", "B", "HOME", "PATH"]],
    [1, () => ["pwd"]],
    [
      1,
      () => random.pick([[], [""], ["no-such-program"], ["/"], ["bare-script"], ["n".repeat(300)], [`./${known()}/x`]]),
    ],
  ]);
}

export function drawExec(random, known, path) {
  const step = { call: "exec", options: {} };
  const { options } = step;
  const maybe = (chance, owner, key, make) => random.percent(chance) && Object.assign(owner, { [key]: make() });
  const threshold = () => (random.percent(15) ? random.pick(BAD_NUMBERS) : drawSize(random, 10));
  const variables = () => random.pick(random.percent(20) ? ODD_VARIABLES : VARIABLES);
  maybe(20, options, "cwd", path);
  maybe(35, options, "env", variables);
  maybe(20, step, "shellEnv", variables);
  maybe(25, options, "inheritEnv", () => random.percent(30));
  maybe(12, step, "shellPath", () => random.pick(["/bin/sh", "/bin/sh", "", "/none", "/", "sh", "/dev/null"]));
  maybe(15, options, "timeout", () => random.pick([600, 2147483.647, 2147483.648, 0, -1, Number.NaN, Infinity]));

  const observed = (command) => {
    maybe(35, options, "spill", () => ({ afterBytes: threshold(), afterLines: threshold() }));
    const limits = () => ({ maxBytes: drawSize(random, 10), maxLines: random.below(20) });
    maybe(30, options, "window", () => ({ ...limits(), minIntervalMs: random.pick([0, 100]), bytesPerSecond: 1e6 }));
    maybe(10, step, "listener", () => "none");
    return { ...step, command };
  };
  return random.weighted([
    [10, () => observed(drawScript(random, known))],
    [6, () => observed(drawArgv(random, known))],
    [5, () => ({ ...step, command: drawMutation(random) })],
    [1, () => ({ ...step, command: "echo out; echo err >&2; printf '\\342'; printf '\\202' >&2" })],
    [1, () => ({ call: "exec", command: ["env"], options: { inheritEnv: false, env: variables() } })],
    [1, () => ({ call: "exec", command: ["sleep", "600"], options: { timeout: random.pick([1e-9, 0.005]) } })],
    [1, () => ({ call: "exec", command: "echo x; sleep 600", listener: random.pick(["throw", "abort", "cleanup"]) })],
  ]);
}
