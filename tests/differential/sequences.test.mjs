// Random sequences on `NodeExecutionEnv` and through the whole chain. PI_ENV_SEED is the first seed, and
// PI_ENV_SEQUENCES the number for each kind of daemon.
import assert from "node:assert/strict";
import { chmodSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { start, startChain, tempDir } from "../support/index.mjs";
import { PLACES } from "./sandbox.mjs";

const firstSeed = Number(process.env.PI_ENV_SEED ?? 1);
const sequences = Number(process.env.PI_ENV_SEQUENCES ?? (process.env.PI_ENV_SEED ? 1 : 200));

const NEVER_FAIL = ["absolutePath", "joinPath", "cwd", "close", "stall"];
const CALLS = [
  ...["canonicalPath", "exists", "fileInfo", "readTextFile", "readBinaryFile", "readTextLines", "listDir", "watch"],
  ...["writeFile", "appendFile", "truncateFile", "flushFile", "renameFile", "createDir", "remove", "exec"],
  ...["createTempDir", "createTempFile", "openBinaryReader", "openTextLineReader", "openDirReader"],
  ...["info", "read", "scanLines", "readLine", "next", "read tool", "write tool", "edit tool", "bash tool"],
];

async function compare(t, features) {
  const folder = tempDir("differential");
  chmodSync(folder, 0o777);
  const env = { HOME: join(folder, "root", PLACES.home), TMPDIR: join(folder, "root", PLACES.tmp) };
  const relay = { targets: { ssh: { install_dir: join(folder, "daemon") } } };
  const chain = await startChain({ features, sshd: { unprivileged: true, env }, relay });
  t.after(() => chain.stop());

  const settings = { url: chain.url, token: await chain.relay.token({ ttl: "24h" }), folder, firstSeed, sequences };
  const worker = start(process.execPath, [join(import.meta.dirname, "worker.mjs"), JSON.stringify(settings)]);
  worker.child.stderr.pipe(process.stderr);
  const { code } = await worker.exited;
  const lines = worker.stdout.split("\n").filter(Boolean).map(JSON.parse);
  const divergences = lines.flatMap((line) => line.divergence ?? []);
  if (divergences.length > 0) assert.fail(divergences.join("\n\n"));
  assert.equal(code, 0, worker.stderr);

  const { counts } = lines.at(-1);
  assert.equal(counts.sequences, sequences);
  assert.notEqual(counts.uid, 0, "permissions do not apply to root");
  if (sequences >= 200) assertCoverage(counts.outcomes);
  t.diagnostic(`${sequences} sequences; the daemon offers ${counts.features}`);
  return counts;
}

/** Guards the generator: agreement means little if a call is never made, or always fails. */
function assertCoverage(outcomes) {
  for (const call of [...CALLS, ...NEVER_FAIL]) assert.ok(outcomes[call]?.ok > 0, `${call} never succeeded`);
  for (const call of CALLS) assert.ok(Object.keys(outcomes[call]).length > 1, `${call} never failed`);
  const codes = new Set(Object.values(outcomes).flatMap(Object.keys));
  const wanted = "aborted not_found permission_denied not_directory is_directory invalid unknown timeout spawn_error";
  for (const code of `${wanted} shell_unavailable callback_error`.split(" ")) assert.ok(codes.has(code), `no ${code}`);
}

describe("results and trees equal those of NodeExecutionEnv", { concurrency: true }, () => {
  test("with the daemon's features", (t) => compare(t, undefined));

  test("with all of them off", async (t) => {
    assert.deepEqual((await compare(t, "")).features, ["listFiles", "process"]);
  });
});
