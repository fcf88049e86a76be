// Other tests draw conclusions from these fixtures, so they are checked themselves.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";
import { output, runInBrowser, startProxy, startSite, startSshd, startWorker, waitFor } from "./index.mjs";

async function echoThroughProxy(t, options) {
  const server = createServer({ allowHalfOpen: true }, (socket) => socket.on("error", () => {}).pipe(socket));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const proxy = await startProxy(server.address().port, options);
  t.after(() => proxy.stop().then(() => server.close()));
  const dial = () => connect(proxy.port, "127.0.0.1").on("error", () => {});
  return { proxy, dial };
}

test("a shaped proxy delivers every byte, and no sooner than its delay and rate allow", async (t) => {
  const { dial } = await echoThroughProxy(t, { delayMs: 50, up: { bytesPerSecond: 10e6 } });
  const sent = randomBytes(2e6);
  const began = performance.now();
  assert.ok((await buffer(dial().end(sent))).equals(sent));
  assert.ok(performance.now() - began >= 300);
});

test("the proxy cuts at the very byte", async (t) => {
  const { proxy, dial } = await echoThroughProxy(t);
  const cut = proxy.cutAfter(12_345, "up");
  dial().write(randomBytes(100_000));
  await cut;
  assert.equal(proxy.bytes().up, 12_345);
  assert.equal(proxy.open(), 0);
});

test("a silenced socket stays dead when new ones work again", async (t) => {
  const { proxy, dial } = await echoThroughProxy(t);
  const old = dial();
  await waitFor(() => proxy.open() === 1);
  proxy.silence();
  old.write("lost");
  proxy.restore();
  assert.equal(String(await buffer(dial().end("new"))), "new");
  assert.deepEqual(proxy.bytes(), { up: 3, down: 3 });
  assert.equal(old.destroyed, false);
});

test("the proxy drops an idle socket", async (t) => {
  const { dial } = await echoThroughProxy(t, { idleMs: 50 });
  await assert.rejects(buffer(dial()), { code: "ECONNRESET" });
});

test("a login gets the sshd's own home and variables, and no privileges", async (t) => {
  const sshd = await startSshd({ unprivileged: true, env: { PI_ENV_FEATURES: "" } });
  t.after(() => sshd.stop());
  const options = ["StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null"].flatMap((option) => ["-o", option]);
  const route = ["-F", sshd.sshConfig, "-i", sshd.identityFile, "-p", String(sshd.port), "127.0.0.1"];
  const printed = await output("ssh", [...options, ...route, "pwd; printenv HOME; printenv PI_ENV_FEATURES; id -u"]);
  const [cwd, home, features, uid] = printed.split("\n");
  assert.deepEqual([cwd, home, features], [sshd.home, sshd.home, ""]);
  assert.ok(Number(uid) > 0);
  await waitFor(() => sshd.logins() === 1);
});

for (const browser of ["chromium", "firefox"]) {
  test(`an exception in a page of ${browser} fails the test`, async (t) => {
    const site = await startSite();
    t.after(() => site.stop());
    await assert.rejects(runInBrowser(browser, site, "export default (x) => x.y.z", {}), /in the page: TypeError/);
  });
}

test("a worker runs in workerd", async (t) => {
  const worker = await startWorker({ source: "export default { fetch: () => new Response(navigator.userAgent) }" });
  t.after(() => worker.stop());
  assert.equal(await (await worker.fetch("/")).text(), "Cloudflare-Workers");
});
