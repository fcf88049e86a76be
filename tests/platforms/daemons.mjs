// The daemons as they ship, built apart from those that the checkout's relay would pick up.
import { join } from "node:path";
import { daemonFile } from "../../scripts/lib/platforms.mjs";
import { RELEASE, ROOT } from "../support/paths.mjs";
import { output } from "../support/processes.mjs";

export const BUILD_DAEMONS = join(ROOT, "scripts/build-daemons.mjs");
export const BUILT = join(RELEASE, "../platforms");

/** Brings a platform's daemon up to date, and gives its path. */
export async function shippedDaemon(platform) {
  await output(process.execPath, [BUILD_DAEMONS, platform, "--out", BUILT]);
  return join(BUILT, daemonFile(platform));
}
