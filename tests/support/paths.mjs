// Where the tests find the checkout and what was built from it.
import { join, resolve } from "node:path";

export const ROOT = resolve(import.meta.dirname, "../..");
export const RELEASE = resolve(ROOT, process.env.CARGO_TARGET_DIR || "target", "release");
export const RELAY = join(RELEASE, "pi-env-relay");
/** The daemon under test: ours, or the binary that `PI_ENV_DAEMON` names. */
export const DAEMON = resolve(process.env.PI_ENV_DAEMON || join(RELEASE, "pi-env"));
