// client-wasm/tests in both browsers, with a relay for those that need one.
import assert from "node:assert/strict";
import { realpathSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { after, test } from "node:test";
import {
  browserHome,
  freePort,
  output,
  ROOT,
  RUST_HOMES,
  startRelay,
  startSshd,
  tempDir,
  which,
} from "../support/index.mjs";

const page = `127.0.0.1:${await freePort()}`;
const sshd = await startSshd();
const relay = await startRelay({ sshd, settings: { origins: [`http://${page}`] } });
after(() => relay.stop().then(sshd.stop));
const token = await relay.token();

// wasm-pack looks online for a newer version unless there is such a file beside it.
const program = realpathSync(which("wasm-pack"));
if (program.startsWith(ROOT)) writeFileSync(join(dirname(program), "wasm-pack.stamp"), "");

for (const browser of ["chrome", "firefox"]) {
  test(`wasm-pack test --headless --${browser}`, async () => {
    const args = ["test", "--mode", "no-install", "--headless", `--${browser}`, "client-wasm", "--test", "browser"];
    const printed = await output(program, [...args, "--", "--include-ignored"], {
      cwd: ROOT,
      env: {
        ...RUST_HOMES,
        ...browserHome(tempDir(browser)),
        PI_ENV_TEST_URL: relay.url,
        PI_ENV_TEST_TOKEN: token,
        WASM_BINDGEN_TEST_ADDRESS: page,
        WASM_BINDGEN_TEST_TIMEOUT: "180",
        WASM_BINDGEN_TEST_DRIVER_TIMEOUT: "60",
      },
    });
    // A test that is configured for another runtime is passed over without a word.
    assert.match(printed, /^test live::\w+ \.\.\. ok/m);
    assert.match(printed, /test result: ok\. [1-9]\d* passed; 0 failed; 0 ignored/);
  });
}
