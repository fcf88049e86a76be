// How long `npm start` takes to print its link in a fresh clone of the last commit, and then a second time.
import { copyFileSync, existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { output, ROOT, RUST_HOMES, start, tempDir } from "../support/index.mjs";

const LIMIT_SECONDS = { "The first npm start, downloads included": 240, "A second npm start": 5 };

/** The environment of a user who has set up Rust and Node, and has downloaded no package yet. */
function newcomersEnvironment() {
  const [home, cargoHome] = [tempDir("home"), tempDir("cargo")];
  const cargoConfig = join(RUST_HOMES.CARGO_HOME, "config.toml");
  if (existsSync(cargoConfig)) copyFileSync(cargoConfig, join(cargoHome, "config.toml"));
  const folders = process.env.PATH.split(delimiter).filter((folder) => !folder.startsWith(ROOT));
  return {
    ...RUST_HOMES,
    CARGO_HOME: cargoHome,
    CARGO_TARGET_DIR: undefined,
    HOME: home,
    XDG_STATE_HOME: home,
    PATH: folders.join(delimiter),
    npm_config_cache: tempDir("npm"),
  };
}

async function secondsToLink(cwd, env) {
  const began = performance.now();
  const npm = start("npm", ["start", "--", "--port=0"], { cwd, env });
  await npm.waitForOutput(/^http:/m, "stdout", { timeoutMs: 1_200_000, intervalMs: 100 });
  const seconds = (performance.now() - began) / 1000;
  await npm.stop();
  return seconds;
}

export default async function (report) {
  const [clone, env] = [tempDir("clone"), newcomersEnvironment()];
  await output("git", ["clone", "--quiet", ROOT, clone]);
  for (const [job, limit] of Object.entries(LIMIT_SECONDS)) {
    const value = await secondsToLink(clone, env);
    report({ job, value, unit: "s", target: `≤ ${limit}`, met: value <= limit });
  }
}
