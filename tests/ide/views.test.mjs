import assert from "node:assert/strict";
import { test } from "node:test";
import axe from "axe-core";
import { becomes, read, SIZES, useStage } from "./ide.mjs";
import { createProject } from "./project.mjs";
import { tour } from "./tour.mjs";

const stage = useStage();

/** Runs in the page. */
async function seriousFindings(options) {
  const { violations } = await globalThis.axe.run({ resultTypes: ["violations"], ...options });
  return violations
    .filter(({ impact }) => impact === "serious" || impact === "critical")
    .flatMap(({ id, nodes }) =>
      nodes.map(({ html, failureSummary }) => `${id}: ${html.slice(0, 150)}: ${failureSummary}`),
    );
}

/** Runs in the page. */
function smallTargets() {
  return [...document.querySelectorAll("button, select, input[type=text], label.checkbox, .row")]
    .filter((element) => element.checkVisibility({ visibilityProperty: true }))
    .filter((element) => Math.min(element.offsetWidth, element.offsetHeight) < 40)
    .map((element) => `too small to touch: ${element.outerHTML.slice(0, 150)}`);
}

for (const size of Object.keys(SIZES)) {
  test(`on a ${size}, axe-core finds nothing serious in any view, in either theme`, async (t) => {
    const findings = [];
    let themes = ["light", "dark"];
    await tour(t, stage, { size }, async (view, ide) => {
      const { page } = ide;
      if (!(await page.evaluate(() => "axe" in globalThis))) await page.evaluate(axe.source);
      const found = await page.evaluate(seriousFindings);
      // Only colours differ in the other theme. It stays on for the next view, which saves a switch.
      await ide.theme(themes[1]);
      themes = themes.toReversed();
      found.push(...(await page.evaluate(seriousFindings, { runOnly: ["color-contrast"] })));
      if (ide.phone) found.push(...(await page.evaluate(smallTargets)));
      findings.push(...found.map((finding) => `${view}: ${finding}`));
    });
    assert.deepEqual(findings, []);
  });
}

test("the keyboard alone opens, edits and saves a file, and gets into and out of the terminal", async (t) => {
  const root = createProject(stage);
  const ide = await stage.open(t, root);
  const { keyboard } = ide.page;
  const focused = () => ide.page.evaluate(() => document.activeElement.ariaLabel);
  await ide.row("src").waitFor();

  await keyboard.press("ControlOrMeta+Shift+E");
  await becomes(focused, "Files");
  for (const key of ["ArrowDown", "ArrowRight"]) await keyboard.press(key);
  await ide.row("cart.js").waitFor();
  for (const key of ["ArrowDown", "ArrowDown", "Enter"]) await keyboard.press(key);
  await becomes(focused, "Text of discounts.js");
  await keyboard.type("// first\n");
  await keyboard.press("ControlOrMeta+S");
  await becomes(() => read(root, "src/discounts.js"), /^\/\/ first\nconst/);

  await ide.prompt();
  await keyboard.press("F6");
  await becomes(focused, "Terminal input");
  await keyboard.press("Control+`");
  await becomes(focused, "Text of discounts.js");
  await keyboard.press("ControlOrMeta+P");
  await ide.dialog.waitFor();
  await keyboard.type("srccart:18");
  await ide.dialog.getByRole("option").waitFor();
  await keyboard.press("Enter");
  await ide.sees("Ln 18, Col 1");
});

test("with a phone's keyboard up, the key row and the cursor stay above it", async (t) => {
  const ide = await stage.open(t, createProject(stage), { size: "phone" });
  const { page } = ide;
  await ide.openFile("cart.js");
  await ide.type("last");
  // As Safari does it: the page keeps its height, and only the visual viewport shrinks.
  await page.evaluate(() => {
    Object.defineProperty(visualViewport, "height", { value: 420 });
    visualViewport.dispatchEvent(new Event("resize"));
  });
  const bottom = (locator) => locator.evaluate((element) => element.getBoundingClientRect().bottom);
  await becomes(() => bottom(page.getByRole("toolbar", { name: "Editor keys" })), 420);
  await becomes(async () => (await bottom(page.locator(".cm-activeLine"))) <= 420 - 44, true);

  for (const key of ["Left", "Left", ";"]) await ide.press(key);
  await becomes(ide.text, /\nla;st$/);
  assert.equal(await page.evaluate(() => document.activeElement.ariaLabel), "Text of cart.js");
});
