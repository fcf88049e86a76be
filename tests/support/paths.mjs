// Where the tests find the checkout and what was built from it.
import { homedir } from "node:os";
import { join, resolve } from "node:path";

export const ROOT = resolve(import.meta.dirname, "../..");
export const RELEASE = resolve(ROOT, process.env.CARGO_TARGET_DIR || "target", "release");
export const RELAY = join(RELEASE, "pi-env-relay");
/** The daemon under test: ours, or the binary that `PI_ENV_DAEMON` names. */
export const DAEMON = resolve(process.env.PI_ENV_DAEMON || join(RELEASE, "pi-env"));
/** Variables that let cargo find its own when a test gives it another `HOME`. */
export const RUST_HOMES = {
  CARGO_HOME: process.env.CARGO_HOME ?? join(homedir(), ".cargo"),
  RUSTUP_HOME: process.env.RUSTUP_HOME ?? join(homedir(), ".rustup"),
};
