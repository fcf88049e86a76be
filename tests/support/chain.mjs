// The whole product in one call: package, relay, ssh, sshd and daemon.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { BACKGROUND_CONTEXT } from "@earendil-works/chord/context";
import { getOrThrow } from "@earendil-works/pi-durable/env";
import { ownHost } from "./own-host.mjs";
import { startProxy } from "./proxy.mjs";
import { startRelay } from "./relay.mjs";
import { startSshd } from "./sshd.mjs";

/**
 * - `target`: "ssh", or "local" to go without sshd.
 * - `sshd`, `relay`: the options of `startSshd` and `startRelay`.
 * - `proxy`: true, or the options of `startProxy`, puts one between client and relay.
 * - `features`: the daemon's `PI_ENV_FEATURES`.
 * - `anyHost`: the test never looks at the remote disk directly, so `PI_ENV_SSH_HOST` may replace the sshd.
 */
export async function startChain({ target = "ssh", features, anyHost = false, ...options } = {}) {
  // Imported late, so that the rest of this folder works before the package is built.
  const { connect, RemoteExecutionEnv } = await import("pi-env-web");
  const variables = features === undefined ? {} : { PI_ENV_FEATURES: features };
  const foreign = anyHost && target === "ssh" && process.env.PI_ENV_SSH_HOST;
  const connections = [];
  const remoteFolders = [];
  let folders = 0;

  const chain = {
    target,

    /** Another connection, closed by `stop`. `overrides` are options of `connect`. */
    connect(overrides) {
      const connection = connect({ url: chain.url, token: chain.token, target, ...overrides });
      connections.push(connection);
      return connection;
    },

    /** A fresh, empty folder on the host. */
    async folder() {
      if (!foreign) return makeDir(`work-${++folders}`);
      remoteFolders.push(getOrThrow(await chain.env.createTempDir("pi-env-test-", BACKGROUND_CONTEXT)));
      return getOrThrow(await chain.env.canonicalPath(remoteFolders.at(-1), BACKGROUND_CONTEXT));
    },

    /** An env in a fresh folder, `env.cwd`. `overrides` are options of `RemoteExecutionEnv`. */
    async newEnv(overrides) {
      const cwd = overrides?.cwd ?? (await chain.folder());
      return new RemoteExecutionEnv({ connection: chain.connection, id: `pi-env:${target}`, ...overrides, cwd });
    },

    async stop() {
      for (const folder of remoteFolders) await chain.env.remove(folder, { recursive: true }, BACKGROUND_CONTEXT);
      for (const connection of connections) connection.close();
      await chain.relay?.stop();
      await chain.proxy?.stop();
      await chain.sshd?.stop();
    },
  };

  function makeDir(name) {
    if (chain.sshd) return chain.sshd.makeDir(join(chain.sshd.dir, name));
    mkdirSync(join(chain.relay.dir, name));
    return join(chain.relay.dir, name);
  }

  try {
    if (foreign) chain.sshd = await ownHost(foreign);
    else if (target === "ssh") {
      chain.sshd = await startSshd({ ...options.sshd, env: { ...variables, ...options.sshd?.env } });
    }
    chain.relay = await startRelay({
      sshd: chain.sshd,
      ...options.relay,
      env: { ...variables, ...options.relay?.env },
    });
    if (options.proxy) chain.proxy = await startProxy(chain.relay.port, options.proxy === true ? {} : options.proxy);
    chain.url = (chain.proxy ?? chain.relay).url;
    chain.token = await chain.relay.token({ target });
    chain.connection = chain.connect();
    if (foreign) chain.env = await chain.newEnv({ cwd: "~" });
    chain.env = await chain.newEnv();
    chain.cwd = chain.env.cwd;
    return chain;
  } catch (error) {
    await chain.stop();
    throw error;
  }
}
