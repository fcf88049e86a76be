// The static daemons, deployed over ssh: as they are on x86-64, and under qemu-user for arm64.
import assert from "node:assert/strict";
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { startChain, tempDir, which } from "../support/index.mjs";
import { shippedDaemon } from "./daemons.mjs";
import { conformance, execute, posixCases } from "./suite.mjs";

const DURABLE_CASES = 29;
const PT_INTERP = 3;

/** Whether an ELF file asks for a dynamic loader, and so for a C library of the host's. */
function needsLoader(path) {
  const elf = readFileSync(path);
  const [first, size, count] = [Number(elf.readBigUInt64LE(32)), elf.readUInt16LE(54), elf.readUInt16LE(56)];
  return Array.from({ length: count }, (_, index) => elf.readUInt32LE(first + index * size)).includes(PT_INTERP);
}

function emulated(daemon) {
  const script = join(tempDir("qemu"), "pi-env");
  writeFileSync(script, `#!/bin/sh\nexec '${which("qemu-aarch64")}' '${daemon}' "$@"\n`, { mode: 0o755 });
  return script;
}

async function chainWith(t, daemon, env) {
  const chain = await startChain({ relay: { targets: { ssh: { daemon } } }, sshd: { env } });
  t.after(() => chain.stop());
  return chain;
}

for (const [platform, arch] of Object.entries({ "linux-x64": "x86_64", "linux-arm64": "aarch64" })) {
  test(`the daemon for ${platform}`, async (t) => {
    const daemon = await shippedDaemon(platform);
    await t.test("is static and at most 3.5 MB", () => {
      assert.deepEqual([needsLoader(daemon), needsLoader("/bin/sh")], [false, true]);
      assert.ok(statSync(daemon).size <= 3_500_000, `${statSync(daemon).size} bytes`);
    });
    const chain = await chainWith(t, arch === "aarch64" ? emulated(daemon) : daemon);
    assert.partialDeepStrictEqual(await chain.connection.info(), { os: "linux", arch });
    assert.equal(await conformance(t, chain), DURABLE_CASES);
    await posixCases(t, chain);
  });
}

test("the daemon for android-arm64 that is built without an NDK", async (t) => {
  delete process.env.ANDROID_NDK_HOME;
  const daemon = emulated(await shippedDaemon("android-arm64"));

  await t.test("has Termux's temporary folder by default", async (t) => {
    const { connection } = await chainWith(t, daemon, { TMPDIR: "" });
    const tmpdir = "/data/data/com.termux/files/usr/tmp";
    assert.partialDeepStrictEqual(await connection.info(), { os: "android", arch: "aarch64", tmpdir });
  });

  const prefix = tempDir("prefix");
  const chain = await chainWith(t, daemon, { TMPDIR: "", PREFIX: prefix });
  await t.test("spills under PREFIX", async () => {
    await execute(chain.env, ["mkdir", join(prefix, "tmp")]);
    const { spillPath } = await execute(chain.env, "echo spilled", { spill: { afterBytes: 1, afterLines: 1 } });
    assert.ok(spillPath.startsWith(`${prefix}/tmp/`), spillPath);
    assert.equal(readFileSync(spillPath, "utf8"), "spilled\n");
  });
  assert.equal(await conformance(t, chain), DURABLE_CASES);
});
