import assert from "node:assert/strict";
import { test } from "node:test";
import { Commands } from "../../www/src/agent/extensions/commands.ts";
import { becomes, useStage, writeFiles } from "../ide/ide.mjs";
import { RESOLVE_PREVIEWS } from "../previews/support.mjs";
import { reload } from "../relay/support.mjs";
import { freePort, output } from "../support/index.mjs";
import { bash, call, openAgent } from "./support.mjs";

const stage = useStage({ browserArgs: [RESOLVE_PREVIEWS] });
const GIT = "git -c user.name=Test -c user.email=test@example.invalid";
const lastResult = (model) => model.requests.at(-1).messages.at(-1).content;

test("git commit without a message ends at once", async (t) => {
  const command = `git init -q && git add . && ${GIT} commit`;
  const { ide, model } = await openAgent(stage, t, [bash(command), { text: "Done." }], { files: { a: "" } });
  await ide.ask("Go");
  await ide.sees("Done.");
  assert.match(lastResult(model), /empty commit message/);
});

test("a command gets a timeout unless the model gives one", async () => {
  const timeouts = [];
  const tool = Commands.wraps[0].wrap({ execute: async ({ timeout }) => timeouts.push(timeout) });
  for (const args of [{}, { timeout: 5 }]) await tool.execute({ command: "true", ...args }, {});
  assert.deepEqual(timeouts, [600, 5]);
});

test("the agent searches without being asked", async (t) => {
  const script = [call("search", { pattern: "needle", include: "*.txt" }), { text: "Found." }];
  const files = { "a.txt": "hay\na needle\n", "b.md": "needle" };
  const { ide, model } = await openAgent(stage, t, script, { files, approve: true });
  await ide.ask("Go");
  await ide.sees("Found.");
  assert.equal(lastResult(model), "a.txt:2: a needle");
});

test("the agent starts a dev server in a terminal, whose preview is one tap away, and can end only that one", async (t) => {
  const { relay } = stage.chain;
  await reload(relay, (text) => `preview_url = "http://*.localhost:${relay.port}"\n${text}`);
  const port = await freePort();
  const server = `require("http").createServer((_, out) => (console.log("a visit"), out.end("The app"))).listen(${port}, "127.0.0.1")`;
  const script = [
    call("background", { command: "node server.cjs" }),
    { text: "It runs." },
    call("terminal_output", { terminal: 2 }),
    call("terminal_output", { terminal: 1 }),
    call("terminal_close", { terminal: 2 }),
    { text: "Closed." },
  ];
  const link = { token: await relay.token({ allow: "read,write,exec,preview" }) };
  const { ide, model } = await openAgent(stage, t, script, { files: { "server.cjs": server }, link });
  await ide.prompt();
  await ide.ask("Start it");
  await ide.sees("It runs.");
  assert.match(lastResult(model), new RegExp(`Terminal 2 is running.*http://localhost:${port}`, "s"));
  await ide.press(`Preview port ${port}`, ide.page.getByRole("log"));
  await ide.page.frameLocator("iframe").getByText("The app").waitFor();
  await ide.button("Close Terminal 2").waitFor();

  await ide.ask("End it");
  await ide.sees("Closed.");
  const results = model.requests.at(-1).messages.filter(({ role }) => role === "tool");
  assert.match(results[1].content, /a visit/);
  assert.match(results[2].content, /You have no terminal 1/);
  await ide.button("Close Terminal 2").waitFor({ state: "hidden" });
});

test("after a run the files that it changed are listed, and not those that were changed before", async (t) => {
  const command = `echo 1 >> by-command; rm removed; echo 1 >> again; echo 1 >> committed; ${GIT} commit -qm x committed earlier`;
  const script = [call("write", { path: "written", content: "1" }), bash(command), { text: "Done." }];
  const files = Object.fromEntries(
    ["by-command", "removed", "again", "committed", "earlier", "mine"].map((name) => [name, ""]),
  );
  const { ide, root } = await openAgent(stage, t, script, { files });
  await output("sh", ["-c", `git init -q && git add . && ${GIT} commit -qm first`], { cwd: root });
  writeFiles(root, { again: "by the user", earlier: "by the user", mine: "by the user" });
  await ide.ask("Go");
  const list = ide.page.getByRole("region", { name: "Changed during this run" });
  await becomes(
    () => list.getByRole("button").allInnerTexts(),
    ["again", "by-command", "committed", "removed", "written"],
  );
  await ide.press("written", list);
  await becomes(ide.text, "1");
});
