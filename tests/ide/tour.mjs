// Brings up every view in turn, for the test of their accessibility and for screenshots.
import { join } from "node:path";
import { crc32, deflateSync } from "node:zlib";
import { startScriptedModel } from "../support/scripted-model.mjs";
import { becomes, writeFiles } from "./ide.mjs";
import { createProject, FIXING, TEST } from "./project.mjs";

/** A grey square. */
export function png(side) {
  const chunk = (type, data) => {
    const whole = Buffer.concat([Buffer.alloc(4), Buffer.from(type), data, Buffer.alloc(4)]);
    whole.writeUInt32BE(data.length);
    whole.writeUInt32BE(crc32(whole.subarray(4, -4)), whole.length - 4);
    return whole;
  };
  const header = Buffer.from([0, 0, 0, side, 0, 0, 0, side, 8, 0, 0, 0, 0]);
  const rows = Buffer.concat(Array(side).fill(Buffer.from([0, ...Array(side).fill(128)])));
  const parts = [chunk("IHDR", header), chunk("IDAT", deflateSync(rows)), chunk("IEND", Buffer.alloc(0))];
  return Buffer.concat([Buffer.from("\x89PNG\r\n\x1a\n", "latin1"), ...parts]);
}

/** Calls `visit(name, ide)` at each view. `t.after` takes what must be cleaned up. */
export async function tour(t, stage, visitorOptions, visit) {
  const model = await startScriptedModel(FIXING);
  t.after(() => model.close());
  const { chain } = stage;
  const root = createProject(stage, { "assets/logo.png": png(160), "assets/prices.db": Buffer.alloc(5000) });
  const ide = await stage.visitor(t, visitorOptions);
  const { page } = ide;
  const subject = `tourist-${visitorOptions.size}`;
  const see = (name) => visit(name, ide);
  const dismiss = () => page.keyboard.press("Escape");

  await page.goto(stage.link(root, { token: "wrong" }));
  await page.getByRole("alert").waitFor();
  await see("form");
  await chain.relay.cli("trust", "ssh", "--forget");
  await page.getByLabel("Token").fill(await chain.relay.token({ allow: "read,write,exec,trust", subject }));
  await ide.press("Connect");
  await ide.sees(chain.sshd.fingerprint);
  await see("host-key");
  await ide.press("Trust and connect");
  await ide.connected();
  await ide.pane("Editor");
  await see("start");

  await ide.pane("Files");
  await ide.touch(ide.row("assets"));
  await ide.touch(ide.row("logo.png"));
  await ide.sees("160 × 160");
  await see("image");
  await ide.pick("prices", "prices.db");
  await ide.sees("This file is binary");
  await see("binary");
  for (const name of ["prices.db", "logo.png"]) await ide.press(`Close ${name}`);

  await ide.openFile("discounts.js");
  await ide.replace("0.2", "0.1");
  writeFiles(root, {
    "src/discounts.js": "const RATES = { SPRING: 0.15 };\n\nexport const rateOf = (code) => RATES[code] ?? 0;\n",
  });
  await ide.press("Compare");
  await ide.button("Mine").waitFor();
  await see("conflict");
  await ide.press("Done");
  await ide.save();

  await ide.side("Search");
  await page.getByLabel("Search in files").fill("cents");
  await ide.sees(/\d+ lines in/);
  await see("search");
  await ide.press("Filter by path");
  await ide.press("Replace in files");
  await page.getByLabel("Replace with").fill("pence");
  await ide.match("pence").first().waitFor();
  await see("replace");
  await ide.press("Replace in files");
  await page.locator("#side mark").first().waitFor();
  await ide.touch(ide.match("sum +="));
  await ide.press("Find and replace");
  await see("find");
  await ide.press("close");

  await ide.side("Files");
  await ide.rowAction("assets", "Rename");
  await see("rename");
  await dismiss();
  await ide.row("src").click({ button: "right" });
  await see("menu");
  await dismiss();
  await ide.touch(page.getByRole("banner").getByRole("button", { name: /^Go to file/ }));
  await ide.dialog.getByRole("combobox").fill("car");
  await see("quick-open");
  await dismiss();
  await ide.command("Open folder");
  await ide.dialog.getByRole("option", { name: "src", exact: true }).waitFor();
  await see("open-folder");
  await dismiss();
  await ide.touch(ide.row("cart.js"));

  await ide.pane("Agent");
  await ide.sees("No model is set");
  await see("no-model");
  await ide.press("Set a model");
  await see("model-settings");
  await ide.press("Cancel");
  await ide.setModel(model);
  await ide.ask("One test fails. Find out why and fix it.");
  await ide.press("Allow", ide.tool(`Run ${TEST}`));
  await ide.button("Allow", ide.tool("Edit src/cart.js")).waitFor();
  await see("approval");
  await ide.press("Allow", ide.tool("Edit src/cart.js"));
  await ide.press("Allow", ide.tool(`Run ${TEST}`));
  await ide.sees("All three tests pass now.");
  await ide.run(`git status --short && ${TEST}`);
  await becomes(ide.screen, /pass quantities count\n\$$/);
  await see("terminal");
  await ide.side("Files");
  if (ide.phone) await see("files");
  await ide.pane("Editor");
  if (ide.phone) await see("editor");

  await ide.side("Changes");
  await ide.change("src/cart.js modified").waitFor();
  if (ide.phone) await see("changes");
  await ide.touch(ide.change("src/cart.js modified"));
  await page.getByRole("region", { name: "Diff" }).waitFor();
  await see("diff");
  await ide.press("Stage");
  await ide.side("Changes");
  await ide.press("Push");
  await ide.sees("Push failed");
  await see("git-failure");

  await ide.side("Files");
  chain.proxy.refuse();
  await becomes(ide.linkState, "Reconnecting…");
  const chooser = page.waitForEvent("filechooser");
  await ide.press("Upload files");
  await (await chooser).setFiles(join(root, "assets/prices.db"));
  await page.getByRole("progressbar").waitFor();
  await see("offline");
  chain.proxy.restore();
  await ide.sees("Uploaded prices.db");
  await ide.command("Recent calls");
  await ide.sees("waited for the link");
  await see("calls");

  await ide.command("Terminal");
  await chain.relay.cli("revoke", subject);
  await ide.button("Enter a new token").waitFor();
  await see("ended");
}
