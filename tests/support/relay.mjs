// The built relay, with a config and a state folder of its own.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { removeDir, tempDir } from "./folders.mjs";
import { DAEMON, RELAY } from "./paths.mjs";
import { output, run, start } from "./processes.mjs";

/**
 * Writes a config without serving it yet; `serve()` does that.
 *
 * - `sshd`: adds the target `ssh` and, unless `trust` is false, trusts its key. The target `local` is always there.
 * - `targets`: more targets by name, or more settings for those two.
 * - `settings`: top-level keys, such as `grace` or `origins`. An object value becomes a table.
 * - `toml`: text to append.
 * - `env`: variables of the relay, and so of a `local` daemon.
 * - `binary`: another relay than the checkout's.
 */
export async function createRelay({ sshd, trust = true, targets = {}, settings, toml = "", env, binary = RELAY } = {}) {
  const dir = tempDir("relay");
  const [config, stateDir, home, tmp] = ["relay.toml", "state", "home", "tmp"].map((name) => join(dir, name));
  for (const folder of [home, tmp]) mkdirSync(folder);
  const options = { env: { HOME: home, TMPDIR: tmp, NO_COLOR: "1", ...env } };

  const all = { ...targets, local: { local: true, ...targets.local } };
  if (sshd) all.ssh = { ...sshd.target, ...targets.ssh };
  if (process.env.PI_ENV_DAEMON) for (const name in all) all[name] = { daemon: DAEMON, ...all[name] };
  const writeConfig = (listen) =>
    writeFileSync(config, `${toToml({ listen, state_dir: stateDir, ...settings, targets: all })}\n${toml}\n`);
  writeConfig("127.0.0.1:0");

  const relay = {
    dir,
    config,
    stateDir,
    home,
    /** Once serving: `process` (see `start`), `pid`, `port`, `url` (ws://) and `httpUrl`. */
    process: undefined,
    log: () => relay.process.stderr,
    signal: (name) => relay.process.signal(name),

    /** Runs `pi-env-relay COMMAND --config F ARGS` and gives `{code, stdout, stderr}`. */
    cli: (command, ...args) => run(binary, [command, "--config", config, ...args], options),

    /** Behind jump hosts, `fingerprint` is a list with theirs too. */
    trust(target, fingerprint) {
      const flags = [fingerprint].flat().flatMap((key) => ["--fingerprint", key]);
      return output(binary, ["trust", "--config", config, target, ...flags], options);
    },

    async token({ target = sshd ? "ssh" : "local", allow = "read,write,exec", ttl = "1h", subject, root } = {}) {
      const flags = ["--target", target, "--allow", String(allow), "--ttl", ttl];
      if (subject) flags.push("--subject", subject);
      if (root) flags.push("--root", root);
      return (await output(binary, ["token", "--config", config, ...flags], options)).trim();
    },

    /** Serves, on the same port as before if it has served already. */
    async serve() {
      if (relay.port) writeConfig(`127.0.0.1:${relay.port}`);
      relay.process = start(binary, ["serve", "--config", config], options);
      const [, httpUrl, port] = await relay.process.waitForOutput(/listening on (https?:\/\/\S+:(\d+))\s/);
      const url = httpUrl.replace("http", "ws");
      return Object.assign(relay, { pid: relay.process.pid, port: Number(port), httpUrl, url });
    },

    async restart(signal = "SIGKILL") {
      await relay.process.stop(signal);
      await relay.serve();
    },

    async stop() {
      await relay.process?.stop("SIGTERM", 500);
      removeDir(dir);
    },
  };
  if (sshd && trust) await relay.trust("ssh", sshd.fingerprint);
  return relay;
}

/** `createRelay`, serving. */
export async function startRelay(options) {
  return (await createRelay(options)).serve();
}

/** JSON's strings, numbers and arrays of them are TOML's too. */
function toToml(table, path = []) {
  const isTable = (value) => typeof value === "object" && !Array.isArray(value);
  const key = (name) => (/^[\w-]+$/.test(name) ? name : JSON.stringify(name));
  const entries = Object.entries(table).filter(([, value]) => value !== undefined);
  return [
    ...(path.length > 0 ? [`\n[${path.map(key).join(".")}]`] : []),
    ...entries.filter(([, value]) => !isTable(value)).map(([name, value]) => `${key(name)} = ${JSON.stringify(value)}`),
    ...entries.filter(([, value]) => isTable(value)).map(([name, value]) => toToml(value, [...path, name])),
  ].join("\n");
}
