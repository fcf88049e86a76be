// Browsers hold what earlier releases stored. If this fails, migrate the data; do not record the fixture again.
import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { becomes, read, useStage } from "./ide.mjs";
import { setScene } from "./stored-data.mjs";

const stage = useStage();
const FIXTURES = join(import.meta.dirname, "fixtures");

for (const name of readdirSync(FIXTURES)) {
  test(`the IDE takes up the work in ${name}, and can forget it all`, async (t) => {
    const { root, model, placeholders } = await setScene(stage);
    t.after(() => model.close());
    const text = readFileSync(join(FIXTURES, name), "utf8").replace(
      /\{\w+\}/g,
      (found) => placeholders[found] ?? found,
    );
    const { sessionStorage: ofTab, ...ofOrigin } = JSON.parse(text);
    const ide = await stage.visitor(t, { storageState: { cookies: [], origins: [ofOrigin] } });
    const { page } = ide;
    await page.goto(`${ofOrigin.origin}/icon.svg`);
    await page.evaluate((items) => void Object.assign(sessionStorage, items), ofTab);
    await page.goto(ofOrigin.origin);

    await becomes(ide.text, "saved\nunsaved");
    await becomes(ide.rows, ["src", "notes.txt", "other.txt"]);
    await ide.button("Close other.txt").waitFor();
    await ide.sees("Ln 2, Col 8");
    assert.equal(await page.locator("html").getAttribute("data-theme"), "dark");
    await ide.save();
    assert.equal(read(root, "src/notes.txt"), "\ufeffsaved\r\nunsaved");

    await ide.sees("An old answer.");
    assert.equal(await page.getByLabel("Message to the agent").inputValue(), "Half a message");
    await ide.press("Allow");
    await ide.sees("A new answer.");
    assert.ok(existsSync(join(root, "allowed")));

    await ide.command("Forget all");
    await ide.press("Forget", ide.dialog);
    await ide.button("Connect").waitFor();
    await becomes(
      () => page.evaluate(async () => [localStorage.length, sessionStorage.length, await indexedDB.databases()]),
      [0, 0, []],
    );
  });
}

test("damaged data, and that of a later version, are passed over", async (t) => {
  const root = stage.folder({ "a.txt": "" });
  const origin = stage.chain.proxy.httpUrl;
  const items = {
    "pi-env-ide/1/layout": '{"pane": 7}',
    "pi-env-ide/1/preferences": "{",
    [`pi-env-ide/1/tabs/${JSON.stringify(["", "ssh", root])}`]: '{"tabs": [null], "active": 0}',
    "pi-env-ide/2/layout": "later",
  };
  const localStorage = Object.entries(items).map(([name, value]) => ({ name, value }));
  const ide = await stage.open(t, root, { storageState: { cookies: [], origins: [{ origin, localStorage }] } });
  await ide.openFile("a.txt");
  assert.equal(await ide.page.evaluate(() => globalThis.localStorage["pi-env-ide/2/layout"]), "later");
});
