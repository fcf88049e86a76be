// `npm run build:daemons`, and the workflow for the systems that are not here.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { output, ROOT, run, tempDir } from "../support/index.mjs";
import { BUILD_DAEMONS } from "./daemons.mjs";

test("the daemon passes clippy for all eight platforms", async () => {
  const { code, stderr } = await run(process.execPath, [BUILD_DAEMONS, "--check"]);
  assert.equal(code, 0, stderr);
  assert.equal(stderr.match(/Checking the daemon for (.+)/)[1].split(", ").length, 8);
});

for (const [what, platform, ndk, message] of [
  ["an unknown platform", "plan9-x64", "", /no platform is named "plan9-x64"; choose among linux-x64, /],
  ["a platform that needs the NDK", "android-x64", "", /links only with Android's NDK.*ANDROID_NDK_HOME/],
  ["a folder that is no NDK", "android-arm64", ROOT, /ANDROID_NDK_HOME names no usable NDK/],
]) {
  test(`${what} is refused before anything is built`, async () => {
    const out = tempDir("daemons");
    const args = [BUILD_DAEMONS, "linux-x64", platform, "--out", out];
    const { code, stderr } = await run(process.execPath, args, { env: { ANDROID_NDK_HOME: ndk } });
    assert.match(stderr, message);
    assert.deepEqual([code, readdirSync(out)], [1, []]);
  });
}

test("actionlint accepts the workflow for macOS and Windows", async () => {
  assert.equal(await output("actionlint", [join(ROOT, ".github/workflows/platforms.yml")], { cwd: ROOT }), "");
});
