// Clients that each have a faulty path of their own to one relay, and programs whose progress a test decides.
import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isConnectionLost, openTerminal } from "pi-env-web";
import { context, startProxy, waitFor } from "../support/index.mjs";

/**
 * A connection behind its own proxy, with an env in a fresh folder. `t.after` takes the clean-up. `proxy` has the
 * options of `startProxy`, and the rest are those of `connect`.
 */
export async function startClient(t, chain, { proxy: shape, ...options } = {}) {
  const proxy = await startProxy(chain.relay.port, shape);
  const connection = chain.connect({ url: proxy.url, ...options });
  const env = await chain.newEnv({ connection });
  t.after(async () => {
    await connection.close();
    await proxy.stop();
  });
  const states = [];
  connection.onStateChange(({ status, reason }) => states.push(reason ? `${status}: ${reason.code}` : status));
  const reaches = (status) =>
    waitFor(
      () => connection.state.status === status,
      () => `"${status}" after ${states.join(", ")}`,
    );
  return {
    proxy,
    connection,
    env,
    states,
    reaches,
    disk: diskAt(env.cwd),
    /** Begins an outage that the client has noticed. */
    async unplug() {
      proxy.refuse();
      await reaches("reconnecting");
    },
    async replug() {
      proxy.restore();
      await reaches("connected");
    },
  };
}

/** A folder of the host, seen without the product. */
export function diskAt(folder) {
  const disk = {
    path: (name) => join(folder, name),
    has: (name) => existsSync(disk.path(name)),
    bytes: (name) => readFileSync(disk.path(name)),
    text: (name) => readFileSync(disk.path(name), "utf8"),
    write: (name, content = "") => writeFileSync(disk.path(name), content),
    awaits: (name) => waitFor(() => disk.has(name), `the file ${name}`),
  };
  return disk;
}

/** Shell text that waits until the file exists. */
export const gate = (name) => `until [ -e ${name} ]; do sleep 0.2; done`;

/** What `seq` prints. */
export const numbers = (count) => Array.from({ length: count }, (_, index) => `${index + 1}\n`).join("");

/** Collects output: `take` is the callback, `text` all of it, and `replayed` what was marked as a replay. */
export function transcript() {
  const record = {
    text: "",
    replayed: "",
    take(data, info) {
      const text = typeof data === "string" ? data : Buffer.from(data).toString("latin1");
      record.text += text;
      if (info?.replay) record.replayed += text;
    },
    shows: (pattern) =>
      waitFor(
        () => record.text.match(pattern),
        () => `${pattern} in ${JSON.stringify(record.text.slice(-300))}`,
      ),
  };
  return record;
}

/** Resolves when the command runs, to its `pid`, its `output` and the promise of its `result`. */
export async function startCommand({ env, disk }, command, callContext = context) {
  const output = transcript();
  const name = `pid-${crypto.randomUUID()}`;
  const announce = `echo $$ > ${name}.new; mv ${name}.new ${name}`;
  const result = env.exec(`${announce}; ${command}`, { onOutput: output.take }, callContext);
  await disk.awaits(name);
  return { pid: Number(disk.text(name)), output, result };
}

/** Runs `script` in a terminal that neither echoes nor translates, and resolves when that is so. */
export async function startTerminal({ connection, env }, script, options) {
  const output = transcript();
  const argv = ["sh", "-c", `stty raw -echo; printf ready:; ${script}`];
  const size = { cols: 80, rows: 24 };
  const terminal = await openTerminal(connection, { cwd: env.cwd, argv, ...size, onData: output.take, ...options });
  await output.shows(/^ready:/);
  return Object.assign(terminal, { output });
}

/** The call failed because its session did, with this code in the `RemoteError`. */
export function assertLost(result, code) {
  assert.equal(result.ok, false);
  assert.equal(result.error.cause.code, code, result.error.message);
  assert.ok(isConnectionLost(result.error));
}

/** Unlike `assert.equal`, this prints no megabytes. */
export function assertSame(actual, expected, what) {
  const same = Buffer.from(actual).equals(Buffer.from(expected));
  assert.ok(same, `${what} differs: it has ${actual.length} bytes, and should have ${expected.length}`);
}
