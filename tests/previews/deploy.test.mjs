// The settings of docs/deploy.md, with the configs in deploy/, for both forms of `preview_url`.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { after, before, test } from "node:test";
import { connect, exposePort } from "pi-env-web";
import WebSocket from "ws";
import { startFleet } from "../relay/balancers.mjs";
import { makeCertificate } from "../relay/support.mjs";
import { ROOT, startRelay, startSshd, tempDir } from "../support/index.mjs";
import { echoSockets, GRANTS, lookup, startApp, Visitor } from "./support.mjs";

const manual = readFileSync(join(ROOT, "docs/deploy.md"), "utf8");
const FORMS = [...new Set([...manual.matchAll(/^preview_url = "(.+?)"/gm)].map(([, url]) => url))];

let sshd;
before(async () => {
  sshd = await startSshd();
});
after(() => sshd.stop());

async function startAlone({ settings, names }) {
  const { files, ca } = await makeCertificate(tempDir("tls"), undefined, names);
  const relay = await startRelay({ sshd, settings: { ...settings, public_url: "https://relay.example", tls: files } });
  const url = `wss://relay.example:${relay.port}`;
  return { relays: [relay], url, socketOptions: { ca, lookup }, log: () => "", stop: () => relay.stop() };
}

const SET_UPS = {
  "its own TLS": startAlone,
  nginx: (options) => startFleet("nginx", { sshd, prefix: "", ...options }),
  haproxy: (options) => startFleet("haproxy", { sshd, prefix: "", ...options }),
};

test("the manual shows both forms", () => {
  assert.deepEqual(FORMS, ["https://*.preview.example", "https://preview.example"]);
});

for (const [name, start] of Object.entries(SET_UPS)) {
  for (const form of FORMS) {
    test(`${form} works with ${name}`, async (t) => {
      const fleet = await start({ settings: { preview_url: form }, names: [form.replace("https://", "")] });
      const { url, socketOptions, relays } = fleet;
      const token = await relays[0].token({ allow: GRANTS });
      const connection = connect({ url, token, target: "ssh", openSocket: (url) => new WebSocket(url, socketOptions) });
      t.after(() => connection.close().then(fleet.stop));
      const app = await startApp(t, (request, response) => {
        const location = `http://${request.headers.host}/next`;
        if (request.url === "/go") response.writeHead(302, { location, "set-cookie": `a=${"x".repeat(9000)}` }).end();
        else request.pipe(response);
      });
      echoSockets(app);
      const link = await exposePort(connection, { port: app.port });
      const visitor = await Visitor.open(link.url, { ca: socketOptions.ca, port: new URL(url).port });
      assert.match(visitor.setCookies[0], /^__Host-.*; Secure/);
      assert.equal((await visitor.fetch("/go")).headers.location, `${visitor.origin}/next`);

      const body = randomBytes(5 << 20);
      assert.ok(
        (await visitor.fetch("/", { method: "POST", body, headers: { origin: visitor.origin } })).body.equals(body),
      );
      // The first bytes come back while the upload is still open, so neither way is buffered.
      const upload = visitor.request("/", { method: "POST" });
      upload.write("data: 1\n\n");
      const [events] = await once(upload, "response");
      await once(events, "readable");
      upload.end();
      assert.equal(String(await buffer(events)), "data: 1\n\n");

      const socket = await visitor.socket();
      socket.send("echo");
      assert.equal(String((await once(socket, "message"))[0]), "echo");
      socket.terminate();
      assert.equal((await visitor.fetch("/", { headers: { cookie: "" } })).problem, "no_link");
      // The tests have the balancers log cookies too, which the configs in deploy/ do not.
      const logs = [fleet.log().replaceAll(visitor.cookie, ""), ...relays.map((relay) => relay.log())].join();
      assert.ok(!logs.includes(visitor.secret.split(".")[2]));
    });
  }
}
