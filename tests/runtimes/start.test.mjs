// `npm start`, as far as a file shown in a real browser.
import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { launchChromium, ROOT, RUST_HOMES, start, startSshd, tempDir, waitFor } from "../support/index.mjs";

const browser = await launchChromium();
after(() => browser.close());

async function checkStart(t, { home, folder, args }) {
  writeFileSync(join(folder, "hello.txt"), "Greetings from the disk\n");
  const env = { ...RUST_HOMES, HOME: home, XDG_STATE_HOME: home };
  const npm = start("npm", ["start", "--silent", "--prefix", ROOT, "--", "--port=0", ...args], { cwd: folder, env });
  t.after(() => npm.stop());
  const [link] = await npm.waitForOutput(/^http:\S+(?=\n)/m, "stdout", { timeoutMs: 600_000 });

  const page = await browser.newPage();
  await page.goto(link);
  await page.getByText("hello.txt").first().click();
  await page.getByText("Greetings from the disk").waitFor();
  await page.close();

  npm.signal("SIGTERM");
  // Its output closes only once the relay, which shares it, has ended too.
  await waitFor(() => !npm.running, "the relay to end with npm");
  assert.equal(npm.stdout, `${link}\n`);
}

test("npm start opens the folder that it was run in", (t) =>
  checkStart(t, { home: tempDir("home"), folder: tempDir("project"), args: [] }));

test("npm start -- user@host opens that host's home", async (t) => {
  const sshd = await startSshd();
  t.after(() => sshd.stop());
  const home = tempDir("home");
  mkdirSync(join(home, ".ssh"));
  const config = `IdentityFile ${sshd.identityFile}\nInclude ${sshd.sshConfig}\n`;
  writeFileSync(join(home, ".ssh/config"), config, { mode: 0o600 });
  const args = [`${sshd.user}@127.0.0.1:${sshd.port}`, "--fingerprint", sshd.fingerprint];
  await checkStart(t, { home, folder: sshd.home, args });
  assert.ok(sshd.logins() > 0);
});

test("on one stream, the link follows the sentence that introduces it", async (t) => {
  const home = tempDir("home");
  const env = { ...RUST_HOMES, HOME: home, XDG_STATE_HOME: home };
  const npm = start("sh", ["-c", "exec npm start --silent -- --port=0 2>&1"], { cwd: ROOT, env });
  t.after(() => npm.stop());
  await npm.waitForOutput(/http:\S+\n/, "stdout", { timeoutMs: 600_000 });
  assert.match(npm.stdout, /^Open this link\. .* Ctrl-C\.\nhttp:\S+\n/m);
});
