// A working session from start to end, at both sizes.
import assert from "node:assert/strict";
import { test } from "node:test";
import { startScriptedModel } from "../support/scripted-model.mjs";
import { becomes, read, SIZES, useStage } from "./ide.mjs";
import { CART, createProject, FIXING, TEST } from "./project.mjs";

const stage = useStage();

for (const size of Object.keys(SIZES)) {
  test(`on a ${size}, a user and the agent fix a build, through an outage and a reload`, async (t) => {
    const model = await startScriptedModel([...FIXING, { text: "I multiplied by the quantity." }]);
    t.after(() => model.close());
    const { proxy, sshd } = stage.chain;
    const root = createProject(stage);
    const ide = await stage.open(t, root, { size });
    const logins = sshd.logins();

    await ide.run(`mine=kept; ${TEST}`);
    await becomes(ide.screen, /FAIL a code takes 10% off\nFAIL quantities count/);

    await ide.side("Search");
    await ide.page.getByLabel("Search in files").fill("SPRING");
    await ide.sees("2 lines in 2 files");
    await ide.touch(ide.match("RATES"));
    await ide.replace("0.2", "0.1");
    await ide.save();
    assert.match(read(root, "src/discounts.js"), /SPRING: 0\.1 /);

    await ide.run(`clear; ${TEST}`);
    await becomes(ide.screen, /pass a code takes 10% off\nFAIL quantities count/);

    await ide.openFile("cart.js");
    await ide.setModel(model);
    await ide.ask("Fix the failing test.");
    for (const call of [`Run ${TEST}`, "Edit src/cart.js", `Run ${TEST}`]) await ide.press("Allow", ide.tool(call));
    await ide.sees("All three tests pass now.");
    assert.equal(read(root, "src/cart.js"), CART.replace("item.cents;", "item.cents * item.quantity;"));
    assert.match(await ide.tool("Edit src/cart.js").locator(".added").innerText(), /\* item\.quantity/);

    await ide.side("Changes");
    await ide.touch(ide.change("src/cart.js modified"));
    await becomes(
      () => ide.page.getByRole("region", { name: "Diff" }).locator("mark").last().innerText(),
      " * item.quantity",
    );

    await ide.openFile("README.md");
    proxy.refuse();
    await ide.page.context().setOffline(true);
    await becomes(ide.linkState, "Reconnecting…");
    await ide.type("Written offline.\n");
    await ide.press("Save");
    await ide.button("Saving…").waitFor();
    assert.doesNotMatch(read(root, "README.md"), /offline/);
    proxy.restore();
    await ide.page.context().setOffline(false);
    await ide.button("Saved").waitFor();
    assert.match(read(root, "README.md"), /Written offline\.\n$/);

    await ide.type("Not saved");
    const tabs = () => ide.page.getByRole("list", { name: "Open files" }).getByRole("listitem").allTextContents();
    const before = await tabs();
    assert.equal(before.length, 4);
    await ide.reload();

    await becomes(ide.text, /Written offline\.\nNot saved$/);
    assert.deepEqual(await tabs(), before);
    assert.doesNotMatch(read(root, "README.md"), /Not saved/);
    await ide.side("Files");
    await ide.row("discounts.js").waitFor();
    await ide.run(`echo "$mine"; ${TEST}`);
    await becomes(ide.screen, /FAIL quantities count\n.*\nkept\n.*pass quantities count/s);
    await ide.pane("Agent");
    await ide.sees("All three tests pass now.");
    await ide.ask("What did you change?");
    await ide.sees("I multiplied by the quantity.");
    assert.match(JSON.stringify(model.requests.at(-1)), /Fix the failing test/);
    assert.equal(sshd.logins(), logins);
  });
}
