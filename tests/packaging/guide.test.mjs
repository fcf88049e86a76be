// The programs of the README and the guide, as they stand but for the relay's port.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { output, ROOT, startRelay } from "../support/index.mjs";

test("the first programs run, and the README's follows the same job after a restart of the relay", async (t) => {
  const relay = await startRelay({ targets: { here: { local: true } } });
  t.after(() => relay.stop());
  const env = { TOKEN: await relay.token({ target: "here" }) };
  const run = (page) => {
    const [, code] = /^```js\n(.*?)^```/ms.exec(readFileSync(join(ROOT, page), "utf8"));
    return output("node", ["--input-type=module", "-e", code.replace(":7420", `:${relay.port}`)], { cwd: ROOT, env });
  };
  assert.equal(await run("docs/guide.md"), "Hello\nexit code 0\n");
  assert.equal(await run("README.md"), "1\n2\n3\n");
  await relay.restart();
  assert.equal(await run("README.md"), "1\n2\n3\n");
});
