// The last release, built from git's history, so that tests can run its programs and read the data that it writes.
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { TOOLS } from "./paths.mjs";
import { announce, capture, run, Stop } from "./shell.mjs";
import { ensureTools } from "./tools.mjs";

/** It wrote version 1 of the config, the state folder, tokens, the link and the IDE's storage. */
const COMMIT = "3e12d31";

/** Leaves that commit, built, in .tools/released/COMMIT/. */
export async function buildReleased() {
  const folder = join(TOOLS, "released", COMMIT);
  const stamp = join(folder, ".built");
  if (existsSync(stamp)) return;
  if (capture("git", ["cat-file", "-e", `${COMMIT}^{commit}`]) === undefined) {
    throw new Stop(`the tests need commit ${COMMIT}, which this clone lacks; run: git fetch --unshallow`);
  }

  // Its own scripts find these on PATH, and so do not install them a second time.
  await ensureTools(["node", "wasm-bindgen"]);
  announce(`Building the released commit ${COMMIT}`);
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  const archive = join(folder, "source.tar");
  await run("git", ["archive", "--output", archive, COMMIT]);
  await run("tar", ["-xf", archive], { cwd: folder });
  // Only its behaviour is tested, so a quick build matters more than a quick program.
  const env = { CARGO_TARGET_DIR: join(folder, "target"), CARGO_PROFILE_RELEASE_OPT_LEVEL: "0" };
  await run("node", ["scripts/build.mjs"], { cwd: folder, env });
  writeFileSync(stamp, "");
}
