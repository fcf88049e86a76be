// Where the tests find the checkout and what was built from it.
import { join, resolve } from "node:path";

export const ROOT = resolve(import.meta.dirname, "../..");
export const RELAY = join(ROOT, "target/release/pi-env-relay");
/** The daemon under test: ours, or the binary that `PI_ENV_DAEMON` names. */
export const DAEMON = resolve(process.env.PI_ENV_DAEMON || join(ROOT, "target/release/pi-env"));
