// A relay with previews, and the baseline `ssh -L`, with a link that can be slowed on each leg.
import { connect as connectTcp } from "node:net";
import { connect, exposePort, RemoteExecutionEnv } from "pi-env-web";
import WebSocket from "ws";
import { GRANTS } from "../../previews/support.mjs";
import { makeCertificate } from "../../relay/support.mjs";
import { freePort, start, startRelay, tempDir, waitFor } from "../../support/index.mjs";
import { startLink } from "../link/proxy.mjs";
import { sshArguments } from "../link/ssh-cat.mjs";

/**
 * `toRelay` and `toHost` are each `[roundTripMs, megabits]`. A leg that is not named has no proxy at all, which would
 * take processor time. Gives `use` the stage, and stops it afterwards.
 */
export async function withRelay(sshd, { toRelay, toHost, tls }, use) {
  const port = await freePort();
  const [relayLink, hostLink] = [toRelay && (await startLink(port)), toHost && (await startLink(sshd.port))];
  const secure = tls ? "s" : "";
  const publicPort = relayLink?.port ?? port;
  const relay = await startRelay({
    sshd,
    targets: { ssh: { port: hostLink?.port ?? sshd.port } },
    settings: {
      listen: `127.0.0.1:${port}`,
      preview_url: `http${secure}://*.localhost:${publicPort}`,
      tls: tls && (await makeCertificate(tempDir("tls"))).files,
    },
  });
  const connection = connect({
    url: `ws${secure}://127.0.0.1:${publicPort}`,
    target: "ssh",
    token: await relay.token({ allow: GRANTS }),
    openSocket: (url) => new WebSocket(url, { rejectUnauthorized: false }),
  });
  try {
    await connection.info();
    await relayLink?.shape(...toRelay);
    await hostLink?.shape(...toHost);
    const env = new RemoteExecutionEnv({ connection, id: "bench", cwd: sshd.home });
    return await use({ relay, env, linkTo: async (port) => (await exposePort(connection, { port })).url });
  } finally {
    await connection.close();
    await Promise.all([relay, relayLink, hostLink].map((part) => part?.stop()));
  }
}

/** Gives `use` the origin at which the system's ssh, with its default settings, forwards to `appPort`. */
export async function withForward(sshd, appPort, shape, use) {
  const [port, link] = [await freePort(), shape && (await startLink(sshd.port))];
  const forward = ["-N", "-L", `127.0.0.1:${port}:localhost:${appPort}`];
  const ssh = start("ssh", [...forward, ...sshArguments(sshd, link?.port ?? sshd.port)]);
  const listens = () =>
    new Promise((resolve) => {
      const socket = connectTcp(port, "127.0.0.1", () => resolve(socket.destroy())).on("error", () => resolve(false));
    });
  try {
    await waitFor(listens, () => `ssh -L: ${ssh.stderr}`);
    await link?.shape(...shape);
    return await use(`http://127.0.0.1:${port}`);
  } finally {
    await Promise.all([ssh.stop(), link?.stop()]);
  }
}
