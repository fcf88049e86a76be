// A relay and an sshd for the suite, with the broken surroundings that its cases of bad input need.
import { once } from "node:events";
import { createServer } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { createRelay, startProxy, startRelay, startSite, startSshd } from "../support/index.mjs";

/** Gives `setup`, which is plain data, the `site` whose pages the relay admits, and `stop()`. */
export async function startWorld({ env } = {}) {
  const [sshd, site] = await Promise.all([startSshd({ env }), startSite()]);
  const dead = await startProxy(sshd.port);
  dead.refuse();
  const targets = { untrusted: sshd.target, down: { ...sshd.target, port: dead.port } };
  const relay = await startRelay({ sshd, targets, settings: { origins: [site.url] } });
  const prefixer = await startPrefixer("/behind/a/proxy", relay.port);
  // One has this relay's key and a target that it lacks; the other has a key of its own.
  const older = await createRelay({ targets: { retired: { local: true } }, settings: { state_dir: relay.stateDir } });
  const foreign = await createRelay({ sshd, trust: false });
  const grant = async (target, issuer = relay) => ({ target, token: await issuer.token({ target }) });

  const setup = {
    url: relay.url,
    ...(await grant("ssh")),
    folder: sshd.makeDir(join(sshd.dir, "work")),
    bad: {
      foreignToken: await foreign.token(),
      unknownTarget: await grant("retired", older),
      untrustedHost: await grant("untrusted"),
      unreachableHost: await grant("down"),
      deadUrl: dead.url,
      siteUrl: site.url,
      prefixedUrl: prefixer.url,
    },
  };
  const stop = async () => {
    for (const part of [relay, older, foreign, prefixer, dead, site, sshd]) await part.stop();
  };
  return { setup, site, stop };
}

/** A reverse proxy that passes on only the WebSockets under `prefix`, without it. */
async function startPrefixer(prefix, port) {
  const server = createServer().on("upgrade", (request, client) => {
    if (!request.url.startsWith(`${prefix}/`)) return void client.destroy();
    const relay = connect(port, "127.0.0.1");
    const headers = Object.entries(request.headers).map(([name, value]) => `${name}: ${value}\r\n`);
    relay.write(`GET ${request.url.slice(prefix.length)} HTTP/1.1\r\n${headers.join("")}\r\n`);
    client.on("error", () => relay.destroy()).pipe(relay);
    relay.on("error", () => client.destroy()).pipe(client);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { url: `ws://127.0.0.1:${server.address().port}${prefix}`, stop: () => server.close() };
}
