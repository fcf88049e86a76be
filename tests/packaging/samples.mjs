// How a sample in each language is checked. Each check throws for one that would not work.
import assert from "node:assert/strict";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { output, RELAY, ROOT, run, tempDir } from "../support/index.mjs";
import { sourceFiles } from "./markdown.mjs";
import { MANIFEST } from "./project.mjs";

/** What a sample may use without making it. */
const GIVEN = `
  declare const connection: ReturnType<typeof import("pi-env-web").connect>;
  declare const env: import("pi-env-web").RemoteExecutionEnv;
  declare const context: import("@earendil-works/chord").Context;
  declare const token: string;
  declare const url: string;`;

/** Compiles all of these against the built package at once, and gives the compiler's complaints about each. */
export async function typeErrors(samples) {
  const folder = tempDir("samples");
  // Laid out so that the package comes from the nearer folder, and all that it depends on from the farther.
  const inner = join(folder, "samples");
  mkdirSync(join(inner, "node_modules"), { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), join(folder, "node_modules"));
  symlinkSync(ROOT, join(inner, "node_modules/pi-env-web"));
  const files = samples.map(({ language }, index) => `${index}.${language === "js" ? "js" : "ts"}`);
  for (const [index, { code }] of samples.entries()) writeFileSync(join(inner, files[index]), `${code}\nexport {};`);
  writeFileSync(join(inner, "given.d.ts"), GIVEN);
  const compilerOptions = { types: ["node"], allowJs: true };
  const config = { extends: join(ROOT, "tsconfig.base.json"), compilerOptions, files: ["given.d.ts", ...files] };
  writeFileSync(join(inner, "tsconfig.json"), JSON.stringify(config));

  const { code, stdout } = await run(join(ROOT, "node_modules/.bin/tsc"), ["--pretty", "false"], { cwd: inner });
  const errors = stdout.split(/\n(?=\S)/).filter(Boolean);
  const byFile = files.map((file) => errors.filter((error) => error.startsWith(`${file}(`)));
  assert.ok(byFile.flat().length === errors.length && (code === 0) === (errors.length === 0), stdout);
  return byFile;
}

/** Commands are not run, since they name the reader's hosts; but all that they name of ours must exist. */
async function checkCommands(code) {
  await output("sh", ["-n"], { input: code });
  const text = code.replaceAll("\\\n", " ").replace(/(^|\s)#.*/g, "");
  for (const [, script] of text.matchAll(/\bnpm run ([\w:-]+)/g)) {
    assert.ok(script in MANIFEST.scripts, `there is no script ${script}`);
  }
  const calls = /(?:^|[;&|(/]|\bsudo(?: -u \S+)?)[ \t]*pi-env-relay +([a-z]+)(?!\S)([^\n|;&)]*)/gm;
  for (const [, command, rest] of text.matchAll(calls)) {
    const help = await output(RELAY, ["help", command]);
    for (const [flag] of rest.matchAll(/(?<=\s)--[\w-]+/g)) assert.match(help, new RegExp(`${flag}\\s`));
  }
}

/** A fragment is completed first. `check` neither listens nor dials. */
async function checkConfig(code) {
  const folder = tempDir("config");
  const config = join(folder, "relay.toml");
  const settings = code.replace(/^state_dir\s*=.*/m, "");
  writeFileSync(config, `state_dir = "state"\n${settings}\n[targets.sample-check]\nlocal = true\n`);
  await output(RELAY, ["check", "--config", config], { env: { HOME: folder } });
}

/** A sample for another program is cut from a file that is tested with that program. */
async function checkExcerpt(code) {
  const linesOf = (text) => text.split("\n").map((line) => line.trim());
  const wanted = linesOf(code).filter(Boolean);
  const files = await sourceFiles("deploy", "examples", "tests", ":!*.md");
  const isSource = (file) => {
    const lines = linesOf(readFileSync(join(ROOT, file), "utf8"));
    return wanted.every((line) => lines.includes(line));
  };
  assert.ok(files.some(isSource), "no file in deploy/, examples/ or tests/ has these lines; mark prose as `text`");
}

const CHECKS = { sh: checkCommands, toml: checkConfig, json: JSON.parse };

export const COMPILED = ["ts", "js"];
export const PROSE = ["text", "mermaid"];
export const checkSample = ({ language, code }) => (CHECKS[language] ?? checkExcerpt)(code);
