// The last release, for tests of compatibility. An area that uses it has `"released": true` in its area.json.
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { ROOT } from "./paths.mjs";

const root = join(ROOT, ".tools/released/3e12d31");

/** Its checkout and what was built there. `createRelay({ binary: RELEASED.relay })` runs its relay. */
export const RELEASED = {
  root,
  relay: join(root, "target/release/pi-env-relay"),
  daemon: join(root, "target/release/pi-env"),
  ide: join(root, "www/dist"),
};

/** What `import "pi-env-web"` gave in that release. */
export function importReleasedClient() {
  return import(pathToFileURL(join(root, "dist/index.js")).href);
}
