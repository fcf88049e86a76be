// A real sshd and a relay's config for one test, and the ways in which a user finds out whether they work.
import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { context, createRelay, DAEMON, getOrThrow, startProxy, startSshd, tempDir } from "../support/index.mjs";

export const INSTALL_DIR = ".pi/mobile/tools/web";

/** The name under which a binary is installed. */
export const installedName = (binary = DAEMON) =>
  `pi-env-${createHash("sha256").update(readFileSync(binary)).digest("hex").slice(0, 32)}`;

/** A folder's entries, and none for a folder that is not there. */
export const list = (folder) => (existsSync(folder) ? readdirSync(folder).sort() : []);

/** Writes a file and the folders above it, and gives its path. */
export function put(path, content, mode = 0o644) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content, { mode });
  return path;
}

/** An `sh` script, by default in a folder of its own. */
export const script = (body, path = join(tempDir("script"), "script")) => put(path, `#!/bin/sh\n${body}\n`, 0o755);

/** `startSshd`, stopped when the test ends. */
export async function sshdFor(t, options) {
  const sshd = await startSshd(options);
  t.after(() => sshd.stop());
  return sshd;
}

/**
 * - `sshd`: the options of `startSshd`, or a function that starts another server like it.
 * - `target`: settings of the target `ssh`, or a function from the sshd to them.
 * - `sshConfig`: text for the end of the user's ssh config, or a function from the sshd to it.
 * - the rest goes to `createRelay`.
 */
export async function setUp(t, { sshd: sshdOptions, target, sshConfig = "", ...options } = {}) {
  const connections = [];
  let sshd;
  let relay;
  t.after(async () => {
    await Promise.all(connections.map((connection) => connection.close()));
    await relay?.stop();
    await sshd?.stop();
  });
  sshd = await (typeof sshdOptions === "function" ? sshdOptions() : startSshd(sshdOptions));
  const given = (value) => (typeof value === "function" ? value(sshd) : value);
  appendFileSync(sshd.sshConfig, `${await given(sshConfig)}\n`);
  // Named, since a cross-built daemon beside the relay would be preferred to it.
  const ssh = { daemon: DAEMON, ...(await given(target)) };
  relay = await createRelay({ sshd, ...options, targets: { ...options.targets, ssh } });

  const host = {
    sshd,
    relay,
    home: sshd.home,
    installDir: join(sshd.home, INSTALL_DIR),
    knownHosts: () => readFileSync(join(relay.stateDir, "known_hosts"), "utf8"),

    /** Has the doctor find nothing wrong, and gives what it printed. */
    async works(name = "ssh") {
      const { code, stdout, stderr } = await relay.cli("doctor", name);
      assert.equal(code, 0, stdout + stderr);
      assert.match(stdout, /^ok +first call$/m);
      return stdout + stderr;
    },

    /** Has the doctor fail at `step` with `code`, and gives the message. */
    async fails(step, code, name = "ssh") {
      const result = await relay.cli("doctor", name);
      const [, ...found] = result.stdout.match(/^FAIL {2}(.+?) {2,}(\w+): (.*)$/m) ?? [];
      assert.deepEqual([result.code, ...found.slice(0, 2)], [1, step, code], result.stdout + result.stderr);
      return found[2];
    },

    /** A client of the relay, which serves from the first call on. */
    async connect({ allow, target: name = "ssh", ...overrides } = {}) {
      const { connect, RemoteExecutionEnv } = await import("pi-env-web");
      host.serving ??= relay.serve();
      const [token] = await Promise.all([relay.token({ allow, target: name }), host.serving]);
      const connection = connect({ url: relay.url, token, target: name, ...overrides });
      connections.push(connection);
      return { connection, env: new RemoteExecutionEnv({ connection, id: "test", cwd: sshd.home }) };
    },
  };
  return host;
}

/** `setUp` with `proxy` between the relay and the sshd. Another sshd answers at that address after `replace`. */
export async function behindProxy(t, options) {
  let proxy;
  t.after(() => proxy?.stop());
  const target = async (sshd) => {
    proxy = await startProxy(sshd.port);
    return { port: proxy.port };
  };
  const host = await setUp(t, { ...options, target });
  const replace = async (options = []) => {
    const sshd = await sshdFor(t, { options: [...options, `AuthorizedKeysFile ${host.sshd.identityFile}.pub`] });
    proxy.targetPort = sshd.port;
    return sshd;
  };
  return { host, proxy, replace };
}

/** The output of a command that must succeed. */
export async function exec(env, command) {
  let text = "";
  const onOutput = (piece) => {
    text += piece;
  };
  assert.equal(getOrThrow(await env.exec(command, { onOutput }, context)).exitCode, 0, text);
  return text;
}

/** Sends bytes there and back, among them all that a terminal or ssh's escape character would act on. */
export async function assertCarriesBytes(env) {
  const bytes = Buffer.concat([Buffer.from("\r\n~.\n\x03\x04\x11\x13\x1a\0"), randomBytes(300_000)]);
  getOrThrow(await env.writeFile("bytes", bytes, context));
  assert.ok(bytes.equals(readFileSync(join(env.cwd, "bytes"))), "what the host stored");
  assert.ok(bytes.equals(getOrThrow(await env.readBinaryFile("bytes", context))), "what came back");
}
