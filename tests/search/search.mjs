// What the tests of searchFiles share.
import { after, before } from "node:test";
import { searchFiles } from "pi-env-web";
import { startChain } from "../support/index.mjs";

/** One chain for all the tests of a file. Its `reader` has only the grant `read`, and `find` searches with it. */
export function useSearch() {
  const world = {
    /** The matches in order of path and line, and the result. */
    async find(options) {
      const found = [];
      const result = await searchFiles(world.reader, { onMatch: (match) => found.push(match), ...options });
      return { ...result, found: found.sort(byPlace) };
    },
  };
  before(async () => {
    world.chain = await startChain({ proxy: true });
    world.reader = world.chain.connect({ token: await world.chain.relay.token({ allow: "read" }) });
  });
  after(() => world.chain?.stop());
  return world;
}

export const byPlace = (a, b) => (a.path === b.path ? a.line - b.line : a.path < b.path ? -1 : 1);
