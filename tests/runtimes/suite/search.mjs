// Search as a user of any runtime has it. tests/search has the rest.
import { BACKGROUND_CONTEXT } from "@earendil-works/chord/context";
import { getOrThrow } from "@earendil-works/pi-durable/env";
import { assert } from "chai";
import { connect, RemoteExecutionEnv, searchFiles } from "pi-env-web";

/** `setup` is made by `startWorld` in ../world.mjs. */
export function searchCases({ url, token, target, folder }) {
  async function run() {
    const connection = connect({ url, token, target });
    const cwd = `${folder}/search-${Math.random()}`;
    try {
      const env = new RemoteExecutionEnv({ connection, id: "search", cwd });
      getOrThrow(await env.writeFile("src/a.txt", "hay\r\n😀 Needle\r\n", BACKGROUND_CONTEXT));
      const found = [];
      const onMatch = async (match) => found.push(match);
      const [result, failure] = await Promise.all([
        searchFiles(connection, { cwd, pattern: "needle", onMatch }),
        searchFiles(connection, { cwd, pattern: "(", regex: true, onMatch }).catch((error) => error),
      ]);
      assert.deepEqual(result, { matches: 1, truncated: false });
      assert.deepEqual(found, [{ path: "src/a.txt", line: 2, text: "😀 Needle", ranges: [[3, 9]] }]);
      assert.equal(failure.code, "EINVAL");
    } finally {
      await connection.close();
    }
  }
  return [{ name: "a search finds its line beside one that fails", run }];
}
