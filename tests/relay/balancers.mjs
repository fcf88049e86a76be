// Two relays behind a real balancer that runs the config in deploy/, with only addresses and paths changed.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createRelay, freePort, ROOT, start, startProxy, tempDir, waitFor, which } from "../support/index.mjs";
import { get, makeCertificate } from "./support.mjs";

const NAME = "relay.example";

function adapt(file, replacements) {
  return Object.entries(replacements).reduce(
    (text, [old, fresh]) => {
      assert.ok(text.includes(old), `${file} has no ${old}`);
      return text.replaceAll(old, fresh);
    },
    readFileSync(join(ROOT, "deploy", file), "utf8"),
  );
}

const BALANCERS = {
  nginx({ folder, port, servers, files, prefix }) {
    const site = adapt("nginx.conf", {
      ...servers,
      "listen 443": `listen 127.0.0.1:${port}`,
      "/etc/pi-env-relay/certificate.pem": files.certificate,
      "/etc/pi-env-relay/key.pem": files.key,
      "location / ": `location ${prefix}/ `,
    });
    const previews = adapt("nginx-previews.conf", {
      ...servers,
      "listen 443": `listen 127.0.0.1:${port}`,
      "/etc/pi-env-relay/preview-certificate.pem": files.certificate,
      "/etc/pi-env-relay/preview-key.pem": files.key,
    });
    const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(
      (kind) => `${kind}_temp_path ${folder};`,
    );
    const log = `log_format all '$request $http_origin $http_cookie $http_authorization $http_sec_websocket_protocol';
      access_log ${folder}/access.log all;`;
    const main = `daemon off; master_process off; pid ${folder}/pid; events {} http { ${temporary.join("")} ${log}\n${site}${previews} }`;
    writeFileSync(join(folder, "nginx.conf"), main);
    const process = start(which("nginx"), ["-e", "stderr", "-p", folder, "-c", join(folder, "nginx.conf")]);
    return { process, log: () => readFileSync(join(folder, "access.log"), "utf8") };
  },

  haproxy({ folder, port, servers, files }) {
    const pem = join(folder, "both.pem");
    writeFileSync(pem, `${readFileSync(files.certificate)}${readFileSync(files.key)}`);
    const config = adapt("haproxy.cfg", {
      ...servers,
      "bind :443": `bind 127.0.0.1:${port}`,
      "/etc/pi-env-relay/certificate-and-key.pem": pem,
      "maxconn 4096": "maxconn 200",
      "    default_backend": "    http-request capture req.hdrs len 900\n    default_backend",
    });
    writeFileSync(join(folder, "haproxy.cfg"), config);
    const process = start(which("haproxy"), ["-db", "-f", join(folder, "haproxy.cfg")]);
    return { process, log: () => process.stdout };
  },
};

/**
 * Clients reach it as `wss://relay.example<prefix>`, through `proxy`, with `socketOptions`. `names` are further names in
 * its certificate, and `settings` further ones of both relays.
 */
export async function startFleet(balancer, { sshd, prefix, drain, names, ...options }) {
  const folder = tempDir(balancer);
  const { files, ca } = await makeCertificate(folder, NAME, names);
  const own = { state_dir: join(folder, "state"), public_url: `https://${NAME}${prefix}`, drain };
  const settings = { ...own, ...options.settings };
  const relays = [await createRelay({ sshd, settings }), await createRelay({ sshd, settings, trust: false })];
  await Promise.all(relays.map((relay) => relay.serve()));
  const servers = Object.fromEntries(
    relays.map(({ port }, index) => [`127.0.0.1:742${index + 1}`, `127.0.0.1:${port}`]),
  );
  const port = await freePort();
  const { process, log } = BALANCERS[balancer]({ folder, port, servers, files, prefix });
  const proxy = await startProxy(port);

  // The name is never looked up: it stands for loopback.
  const lookup = (_name, { all }, done) =>
    all ? done(null, [{ address: "127.0.0.1", family: 4 }]) : done(null, "127.0.0.1", 4);
  const socketOptions = { ca, lookup, origin: `https://${NAME}` };
  const base = `${NAME}:${proxy.port}${prefix}`;
  const isUp = async () => (await get(`https://${base}/healthz`, socketOptions).catch(() => ({}))).status === 200;
  await waitFor(isUp, () => `${balancer}: ${process.stderr}`);
  return {
    relays,
    proxy,
    socketOptions,
    url: `wss://${base}`,
    log,
    stop: () => Promise.all([proxy, process, ...relays].map((part) => part.stop())),
  };
}
