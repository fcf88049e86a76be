// Calls whose results must be the same in our env and in Node's. They run in order, in one folder.
import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";

/** Where the folder has a copy of the probe. */
export const PROBES = ["probe.exe", "two.com", "two.exe", "bare", "odd.name", "bin/far.exe", "a;b/quoted.exe"];

/** `$` stands for the folder, `$$` for its drive. */
const FILE_STEPS = [
  ...[
    "a/../b",
    "\\x",
    "$$x",
    "$$",
    "Q:x",
    "Q:/x/.",
    "//s/h",
    "//s/h/../x",
    "\\\\?\\C:\\a\\..\\b",
    "\\\\.\\pipe\\p",
    "a:b:c",
  ]
    .concat(["file:///C:/a%20b", "file://s/h/x", "file:///x", "~", "~\\x", "~/x", "~x", "", "/"])
    .map((path) => ["absolutePath", path]),
  ...[
    ["C:", "x"],
    ["//s", "h"],
    ["a", "\\b", ".."],
    ["", ""],
    ["\\", "\\x"],
  ].map((parts) => ["joinPath", parts]),
  ["writeFile", "d/f", "one"],
  ["createDir", "empty", {}],
  ...[
    "d",
    "d/f",
    "D/F",
    "d/f/x",
    "d/f/x/y",
    "no/no",
    "d/a*b",
    "d/a<b",
    "d/f.",
    "d/f ",
    "Q:\\x",
    "x".repeat(300),
  ].flatMap((path) => [
    ...["exists", "fileInfo", "canonicalPath", "readTextFile", "listDir", "flushFile"].map((call) => [call, path]),
    ["readTextLines", path, {}],
    ["truncateFile", path, 2],
  ]),
  ["writeFile", "d", "x"],
  ...["d/f/x", "d/f/x/y", "d/a*b", "a*b/c", "dot.", "aux.c", "nul"].flatMap((path) => [
    ["writeFile", path, "x"],
    ["appendFile", path, "y"],
    ["readTextFile", path],
  ]),
  ...["d", "d/f", "d/f/x", "m/n", "a|b", "$$\\"].flatMap((path) => [
    ["createDir", path, { recursive: false }],
    ["createDir", path, {}],
  ]),
  ...[
    ["d", "empty"],
    ["d/f", "empty"],
    ["no", "x"],
    ["d/f", "no/x"],
    ["d", "d/sub"],
    ["d/f", "d/F"],
    ["m", "M"],
  ]
    .concat([
      ["aux.c", "d/F"],
      ["M", "d/F"],
    ])
    .map((paths) => ["renameFile", ...paths]),
  ["listDir", "d"],
  ...["no", "d/f/x", "a*b", "empty", "d"].flatMap((path) =>
    [{}, { force: true }, { recursive: true }].map((options) => ["remove", path, options]),
  ),
  ["listDir", "."],
];

const PATH = 'missing;$\\bin;"$\\a;b"';
const COMMANDS = [
  [["probe", "", "a b", 'a"b', "a\\", "a b\\", 'a\\"b', "\\\\", "a\tb", "a\nb", "é😀", "%PATH%^&"]],
  ...[
    "two",
    "two.exe",
    "two.",
    "bare",
    "odd.name",
    "far",
    "quoted",
    "bin/far",
    ".\\far",
    "$$probe",
    "$\\probe",
    "bin",
  ].map((name) => [[name], { env: { Path: PATH }, inheritEnv: false }]),
  [["probe"], { env: { b: "1", A: "", a: "2", _: "3", Zed: "é", windir: "W:\\" }, inheritEnv: false }],
  [["probe"], { env: { path: "ignored", PATHEXT: "set", NEW: "1" } }],
  [["probe", "exit", "0xFFFFFFFF"]],
  [["$\\probe"], { cwd: "bin" }],
  [["$\\probe"], { cwd: "missing" }],
  [["$\\probe"], { cwd: "bare" }],
  [["x.cmd"]],
  ["no shell"],
];

/** Gives each step's outcome by a description of the step, with `$` in place of the folder. */
export async function observe(env) {
  const mapTexts = (value, change) =>
    JSON.parse(JSON.stringify(value), (_, item) => (typeof item === "string" ? change(item) : item));
  const placed = (value) =>
    mapTexts(value, (text) => text.replace(/\$\$?/g, (sign) => (sign === "$" ? env.cwd : env.cwd.slice(0, 2))));
  const comparable = (result) => {
    const value = Array.isArray(result.value) && result.value[0]?.name ? result.value.toSorted(byName) : result.value;
    const outcome = result.ok ? { value } : { code: result.error.code, path: result.error.path };
    const text = JSON.stringify(outcome, (key, item) => (key === "mtimeMs" ? typeof item : item));
    return mapTexts(JSON.parse(text), (text) => text.replaceAll(env.cwd, "$"));
  };

  const outcomes = {};
  for (const [index, [call, ...args]] of FILE_STEPS.entries()) {
    const step = `${index} ${call} ${JSON.stringify(args).slice(0, 80)}`;
    outcomes[step] = comparable(await env[call](...placed(args), context));
  }
  await env.writeFile("x.cmd", "@echo ran", context);
  for (const [command, options = {}] of COMMANDS) {
    const texts = { stdout: "", stderr: "" };
    const onOutput = (text, _context, { stream }) => {
      texts[stream] += text;
    };
    const result = await env.exec(placed(command), { ...placed(options), onOutput }, context);
    const value = { ...result.value, ...texts, stdout: texts.stdout.split("\0") };
    outcomes[`exec ${JSON.stringify([command, options])}`] = comparable({ ...result, value });
  }
  return outcomes;
}

const byName = (a, b) => (a.name < b.name ? -1 : 1);
