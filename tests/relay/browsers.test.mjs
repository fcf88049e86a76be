import assert from "node:assert/strict";
import { copyFileSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { brotliCompressSync, gzipSync } from "node:zlib";
import { DAEMON, launchChromium, RELAY, startRelay, startSite, startSshd, tempDir } from "../support/index.mjs";
import { Link, newId, refusal } from "./link.mjs";
import { get, mint } from "./support.mjs";

const SCRIPT = `
  document.body.dataset.wasm = WebAssembly.validate(new Uint8Array([0, 97, 115, 109, 1, 0, 0, 0])) &&
    !!new WebAssembly.Module(new Uint8Array([0, 97, 115, 109, 1, 0, 0, 0]));
  try { eval("document.body.dataset.evaluated = true"); } catch {}`;
const PAGE = `<!doctype html><title>IDE</title><body><script>document.body.dataset.inline = true</script>
  <script src="assets/page.js"></script>`;

let sshd;
let relay;
let listed;
let unlisted;
let browser;

/** A relay as in a release archive, with a page of ours as its IDE. */
function install() {
  const folder = tempDir("archive");
  mkdirSync(join(folder, "ide/assets"), { recursive: true });
  copyFileSync(RELAY, join(folder, "pi-env-relay"));
  copyFileSync(DAEMON, join(folder, "pi-env"));
  writeFileSync(join(folder, "secret"), "outside");
  writeFileSync(join(folder, "ide/index.html"), PAGE);
  writeFileSync(join(folder, "ide/assets/page.js"), SCRIPT);
  writeFileSync(join(folder, "ide/assets/page.js.gz"), gzipSync(SCRIPT));
  writeFileSync(join(folder, "ide/assets/page.js.br"), brotliCompressSync(SCRIPT));
  return join(folder, "pi-env-relay");
}

before(async () => {
  [sshd, listed, unlisted, browser] = await Promise.all([startSshd(), startSite(), startSite(), launchChromium()]);
  const origins = [listed.url, "HTTPS://IDE.example:443/", "chrome-extension://abc"];
  relay = await startRelay({ sshd, binary: install(), settings: { origins, public_url: "https://relay.example/pi/" } });
});
after(async () => {
  await Promise.all([browser.close(), relay.stop(), listed.stop(), unlisted.stop()]);
  await sshd.stop();
});

async function outcome(headers, target = "local") {
  return (await refusal(relay.url, await mint(relay, { target }), { target, socketOptions: { headers } })).code;
}

test("an unlisted Origin, or an unlisted Host as after DNS rebinding, is refused before ssh starts", async () => {
  const { port } = relay;
  for (const origin of [
    "https://evil.example",
    "https://ide.example.evil.example",
    "https://ide.example:8443",
    "http://ide.example",
    `http://127.0.0.1:${port + 1}`,
    `https://127.0.0.1:${port}`,
    `http://localhost:${port}`,
    "null",
    "",
  ]) {
    assert.equal(await outcome({ origin }, "ssh"), "origin_refused", origin);
  }
  for (const host of [`evil.example:${port}`, "127.0.0.1.evil.example", "localhost.evil.example", "localhost@evil"]) {
    assert.equal(await outcome({ host, origin: `http://${host}` }, "ssh"), "host_refused", host);
    assert.equal(await outcome({ host }, "ssh"), "host_refused", host);
    for (const path of ["/", "/healthz"]) {
      assert.equal((await get(relay.httpUrl + path, { headers: { host } })).status, 403);
    }
  }
  assert.equal(await outcome({ host: "relay.example", origin: "http://relay.example" }, "ssh"), "origin_refused");
  assert.equal(sshd.logins(), 0);
});

test("the relay's own origin, its public one and listed ones get in, whatever port a tunnel gives it", async () => {
  for (const headers of [
    { origin: relay.httpUrl },
    { origin: "https://ide.example" },
    { origin: "chrome-extension://abc" },
    { host: "localhost:9", origin: "http://localhost:9" },
    { host: "[::1]:9", origin: "http://[::1]:9" },
    { host: "RELAY.example:8443", origin: "https://relay.example" },
  ]) {
    assert.equal(await outcome(headers), "accepted", JSON.stringify(headers));
  }
});

test("in Chromium, a page on another loopback origin is refused even with a good token", async () => {
  async function answerTo(pageUrl) {
    const page = await browser.newPage();
    await page.goto(pageUrl);
    const ids = { session: newId(), owner: newId(), dial: 1, mode: "new", received: 0 };
    const open = { version: 1, token: await mint(relay), target: "local", ...ids };
    const ask = ([url, message]) =>
      new Promise((resolve) => {
        const socket = new WebSocket(`${url}/link`);
        socket.onopen = () => socket.send(JSON.stringify(message));
        socket.onmessage = async ({ data }) => {
          const text = await data.text();
          if (/^{"(opened|closed)"/.test(text)) resolve(JSON.parse(text));
        };
      });
    return page.evaluate(ask, [relay.url, { open }]);
  }
  const { closed } = await answerTo(unlisted.url);
  assert.equal(closed.code, "origin_refused");
  assert.ok(closed.message.includes(unlisted.url));
  assert.ok((await answerTo(listed.url)).opened);
  assert.ok((await answerTo(relay.httpUrl)).opened);
});

test("in Chromium, a page runs its own scripts and wasm but nothing inline, and cannot be framed", async () => {
  const page = await browser.newPage();
  await page.goto(`${relay.httpUrl}/pi`);
  assert.equal(page.url(), `${relay.httpUrl}/pi/`);
  assert.deepEqual(await page.evaluate(() => ({ ...document.body.dataset })), { wasm: "true" });

  listed.files["/frame.html"] = `<!doctype html><iframe src="${relay.httpUrl}/"></iframe>`;
  await page.goto(`${listed.url}/frame.html`);
  assert.match(page.frames()[1].url(), /^chrome-error:/);
});

test("files come compressed and cacheable, and nothing outside their folder comes at all", async () => {
  for (const encoding of ["br", "gzip", undefined]) {
    const { headers } = await get(`${relay.httpUrl}/assets/page.js`, {
      headers: { "accept-encoding": encoding ?? "identity" },
    });
    assert.equal(headers["content-encoding"], encoding);
    assert.match(headers["cache-control"], /immutable/);
    assert.match(headers["content-type"], /javascript/);
  }
  assert.equal((await get(relay.httpUrl)).headers["cache-control"], "no-cache");
  for (const path of [
    "/../secret",
    "/%2e%2e/secret",
    "/assets/..%2f..%2fsecret",
    "/%00",
    "/assets",
    "/token",
    "/metrics",
  ]) {
    assert.equal((await get(relay.httpUrl, { path })).status, 404, path);
  }
  assert.equal((await get(relay.httpUrl, { method: "POST" })).status, 405);
});

test("every route works with the public prefix and without it", async () => {
  for (const prefix of ["", "/pi"]) {
    assert.equal((await get(`${relay.httpUrl}${prefix}/healthz`)).status, 200);
    assert.equal((await get(`${relay.httpUrl}${prefix}/`)).text, PAGE);
    assert.match((await get(`${relay.httpUrl}${prefix}/link`)).text, /Upgrade and Connection/);
    assert.ok(await (await Link.open(relay.url + prefix, await mint(relay))).works());
  }
});
