// npm start [-- user@host]: builds what has changed, then runs `pi-env-relay up`.
import { spawn } from "node:child_process";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { delimiter, join } from "node:path";
import { build, crossBuild } from "./lib/parts.mjs";
import { RELEASE, TARGET } from "./lib/paths.mjs";
import { main, supervise, USER_ENV } from "./lib/shell.mjs";

const args = process.argv.slice(2);

/** The IDE's terminals inherit this, and what npm adds would misdirect an npm or nvm that is run in them. */
function environmentWithoutNpm() {
  const variables = Object.entries(USER_ENV).filter(([name]) => !/^(npm_.*|INIT_CWD|NODE|COLOR)$/.test(name));
  const folders = USER_ENV.PATH?.split(delimiter) ?? [];
  // npm puts its folders first, and this one last among them.
  const own = folders.findIndex((folder) => folder.endsWith("node-gyp-bin")) + 1;
  return { ...Object.fromEntries(variables), PATH: folders.slice(own).join(delimiter) };
}

/** Runs the relay to its end, and gives the platform whose daemon it lacked, if that is what ended it. */
async function up() {
  // Reading the cause from stderr would delay that stream, and the link could then land in the middle of a sentence.
  const errorFile = join(TARGET, `start-error-${process.pid}.txt`);
  const relay = spawn(join(RELEASE, "pi-env-relay"), ["up", "--error-file", errorFile, ...args], {
    cwd: USER_ENV.INIT_CWD,
    env: environmentWithoutNpm(),
    stdio: "inherit",
  });
  process.exitCode = await supervise(relay);
  if (!existsSync(errorFile)) return undefined;
  const cause = readFileSync(errorFile, "utf8");
  rmSync(errorFile);
  return cause.match(/npm run build:daemons -- (\w+-\w+)/)?.[1];
}

await main(async () => {
  await build();
  const lacking = await up();
  if (!lacking) return;
  await crossBuild([lacking]);
  await up();
});
