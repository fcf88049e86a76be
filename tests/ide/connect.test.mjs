import assert from "node:assert/strict";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { isAlive, RELAY, ROOT, start, startSite, tempDir } from "../support/index.mjs";
import { becomes, Ide, useStage, writeFiles } from "./ide.mjs";

/** A static host, with the IDE under /dist/. */
const site = await startSite({ root: join(ROOT, "www") });
after(() => site.stop());

const stage = useStage({ relay: { settings: { origins: [site.url] } } });
const storage = (ide, area) => ide.page.evaluate((name) => JSON.stringify(globalThis[name]), area);

test("the link that `up` prints opens the folder where it was run, and its secret moves to sessionStorage", async (t) => {
  const folder = tempDir("up");
  writeFiles(folder, { "a & b/here.txt": "" });
  const home = tempDir("home");
  const env = { HOME: home, XDG_STATE_HOME: home, XDG_DATA_HOME: home };
  const up = start(RELAY, ["up", "--port", "0"], { cwd: join(folder, "a & b"), env });
  t.after(() => up.stop());
  const [link, token] = await up.waitForOutput(/http:\S+#\S*token=([^&\s]+)\S*(?=\s)/);

  const ide = await stage.visitor(t);
  await ide.page.goto(link);
  await becomes(ide.rows, ["here.txt"]);
  assert.equal(ide.page.url(), link.split("#")[0]);
  assert.ok((await storage(ide, "sessionStorage")).includes(token));
  assert.ok(!(await storage(ide, "localStorage")).includes(token));
  await ide.reload();
  await becomes(() => ide.page.getByTitle("Round trip").innerText(), /\d ms$|\d s$/);
});

test("as static files on another origin and under a path, the form explains each mistake and then connects", async (t) => {
  const { chain } = stage;
  const root = stage.folder({ "a.txt": "text" });
  const ide = await stage.visitor(t);
  const { page } = ide;
  await page.goto(`${site.url}/dist/`);
  const attempt = async (fields, message) => {
    for (const [label, value] of Object.entries(fields)) await page.getByLabel(label).fill(value);
    await ide.press("Connect");
    if (message) await becomes(() => page.getByRole("alert").innerText(), message);
  };
  await attempt({ Relay: site.url, Token: chain.token }, /reach/i);
  assert.equal(await page.getByLabel("Target").inputValue(), "ssh");
  await attempt({ Relay: chain.proxy.httpUrl, Token: "wrong" }, /token/i);
  await attempt(
    { Token: chain.token, Folder: `${root}/missing` },
    /Cannot open the folder .*missing\. It does not exist/,
  );
  await attempt({ Folder: `${root}/a.txt` }, /is a file/);
  await attempt({ Folder: root });
  await ide.openFile("a.txt");
  await ide.prompt();
});

test("an unknown host key is shown, and nothing logs in before the user trusts it", async (t) => {
  const { relay, sshd } = stage.chain;
  await relay.cli("trust", "ssh", "--forget");
  const logins = sshd.logins();
  const ide = await stage.visitor(t);
  await ide.page.goto(stage.link(stage.folder()));
  await becomes(() => ide.page.getByRole("alert").innerText(), /pi-env-relay trust/);

  await ide.page.getByLabel("Token").fill(await relay.token({ allow: "read,trust" }));
  await ide.press("Connect");
  await ide.sees(sshd.fingerprint);
  await ide.press("Cancel");
  await ide.press("Connect");
  await ide.sees(sshd.fingerprint);
  assert.equal(sshd.logins(), logins);
  await ide.press("Trust and connect");
  await ide.connected();
});

test("a link that names another relay is not given this tab's token", async (t) => {
  const ide = await stage.open(t, stage.folder());
  await ide.page.goto(`${stage.chain.proxy.httpUrl}/#${new URLSearchParams({ url: site.url, target: "ssh" })}`);
  await becomes(() => ide.page.getByLabel("Relay").inputValue(), site.url);
  assert.equal(await ide.page.getByLabel("Token").inputValue(), "");
});

test("a link to a relay that is not the page's own connects only once the user has agreed", async (t) => {
  const link = stage.link(stage.folder(), { url: stage.chain.proxy.httpUrl }).replace(/.*#/, `${site.url}/dist/#`);
  const ide = await stage.visitor(t);
  await ide.page.goto(link);
  await ide.sees("another relay");
  await ide.page.reload();
  await ide.sees("another relay");
  await ide.press("Connect");
  await ide.connected();
  const later = new Ide(await ide.page.context().newPage());
  await later.page.goto(link);
  await later.connected();
});

test("a reload after the folder has gone keeps the terminals", async (t) => {
  const root = stage.folder();
  const ide = await stage.open(t, root);
  await ide.run('mv "$PWD" "$PWD.moved" && kept=yes && echo done$?');
  await becomes(ide.screen, /done0/);
  await ide.page.reload();
  await ide.sees("Cannot open the folder");
  await ide.page.getByLabel("Folder").fill(`${root}.moved`);
  await ide.press("Connect");
  await ide.run('echo "[$kept]"');
  await becomes(ide.screen, /\n\[yes\]\n/);
});

test("during an outage, Cancel stops a rename and a terminal can be closed", async (t) => {
  const root = stage.folder({ "a.txt": "a" });
  const ide = await stage.open(t, root);
  await ide.prompt();
  await ide.row("a.txt").waitFor();
  stage.chain.proxy.refuse();
  await becomes(ide.linkState, /Reconnecting/);
  await ide.rowAction("a.txt", "Rename");
  await ide.answerName("b.txt");
  await ide.press("Cancel", ide.dialog);
  await ide.press("Close Terminal 1");
  await ide.press("Cancel", ide.dialog);
  stage.chain.proxy.restore();
  await ide.connected();
  await ide.openFile("a.txt");
  await ide.run("ls");
  await becomes(ide.screen, /\na\.txt\n/);
});

test("a duplicated tab gets a session of its own, and shares the terminal with the first", async (t) => {
  const first = await stage.open(t, stage.folder());
  await first.run("mine=first; echo set");
  const [copy] = await Promise.all([
    first.page.waitForEvent("popup"),
    first.page.evaluate(() => void open(location.href)),
  ]);
  const second = new Ide(copy);
  await second.run('echo "[$mine]"');
  await becomes(second.screen, /\n\[first\]\n/);
  await first.run('echo "<$mine>"');
  await becomes(first.screen, /\n<first>\n/);
});

test("when the token is revoked the page says so, and a new one brings back the unsaved text", async (t) => {
  const { relay } = stage.chain;
  const token = await relay.token({ subject: "leaver" });
  const ide = await stage.open(t, stage.folder({ "a.txt": "a" }), { link: { token } });
  await ide.openFile("a.txt");
  await ide.type("!");
  await relay.cli("revoke", "leaver");
  await ide.sees(/revoked.*Unsaved text is kept/);
  await ide.press("Enter a new token");
  await ide.page.getByLabel("Token").fill(stage.chain.token);
  await ide.press("Connect");
  await becomes(ide.text, "a!");
});

test("Disconnect forgets the token, and leaves the terminals running", async (t) => {
  const ide = await stage.open(t, stage.folder());
  await ide.run("echo pid $$");
  await becomes(ide.screen, /pid \d+/);
  const pid = Number((await ide.screen()).match(/pid (\d+)/)[1]);
  await ide.command("Disconnect");
  await ide.sees("Terminals keep running");
  await ide.press("Disconnect", ide.dialog);
  await ide.button("Connect").waitFor();
  assert.ok(!(await storage(ide, "sessionStorage")).includes(stage.chain.token));
  assert.ok(isAlive(pid));
});

test("unsaved text is found under any spelling of the relay's address, also where the first release put it", async (t) => {
  const root = stage.folder({ "a.txt": "a", "b.txt": "b" });
  const { httpUrl, url } = stage.chain.proxy;
  const ide = await stage.visitor(t);
  const openAs = async (spelling) => {
    await ide.page.goto("about:blank");
    await ide.page.goto(stage.link(root, { url: spelling }).replace(/.*#/, `${site.url}/dist/#`));
  };
  await openAs(httpUrl);
  await ide.press("Connect");
  await ide.openFile("a.txt");
  await ide.type("!");
  await ide.page.evaluate(
    async (key) => {
      const request = indexedDB.open("pi-env-ide/1/drafts");
      await new Promise((resolve) => request.addEventListener("success", resolve));
      const transaction = request.result.transaction("drafts", "readwrite");
      transaction.objectStore("drafts").put({ content: "b of the release", base: null }, key);
      await new Promise((resolve) => transaction.addEventListener("complete", resolve));
    },
    [JSON.stringify([url, "ssh", root]), join(root, "b.txt")],
  );
  for (const spelling of [`${url}/`, `${httpUrl.toUpperCase()}//`]) {
    await openAs(spelling);
    await ide.openFile("a.txt");
    await becomes(ide.text, "a!");
    await ide.openFile("b.txt");
    await becomes(ide.text, "b of the release");
  }
});

test("a symbolic link opens as the folder that it leads to, and is refused if it leads to a file", async (t) => {
  const root = stage.folder({ "real/a.txt": "a" });
  symlinkSync("real", join(root, "to-folder"));
  symlinkSync("real/a.txt", join(root, "to-file"));
  const ide = await stage.open(t, join(root, "to-folder"));
  await becomes(ide.rows, ["a.txt"]);
  await becomes(() => ide.page.title(), /^real /);
  const other = await stage.visitor(t);
  await other.page.goto(stage.link(join(root, "to-file")));
  await other.sees("is a file");
});
