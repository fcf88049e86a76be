// The way to a Windows host, with PowerShell 7 on this machine in the place of Windows PowerShell.
//
// The script, its encoding and the dialogue are the real ones. The three login shells are stand-ins that refuse or
// answer the relay's first command as those of Windows do, and the daemon is the one for this machine.
import assert from "node:assert/strict";
import { chmodSync, existsSync, readFileSync, realpathSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { DAEMON, startProxy, tempDir, waitFor, which } from "../support/index.mjs";
import { assertCarriesBytes, installedName, list, put, script, setUp } from "./host.mjs";

const NAME = `${installedName()}.exe`;
const PWSH = realpathSync(which("pwsh"));

const LOGIN_SHELLS = {
  "cmd.exe": `case $2 in powershell*) exec $2;; esac
    echo "'\${2%% *}' is not recognized as an internal or external command," >&2; exit 1`,
  // Only PowerShell for Unix has exec.
  PowerShell: 'exec powershell -NoProfile -Command "Remove-Item alias:exec; $2"',
  "Git Bash": 'exec bash "$@"',
};

function windows(t, shell, target) {
  const bin = tempDir("bin");
  script(`exec ${PWSH} "$@"`, join(bin, "powershell"));
  script("echo MINGW64_NT-10.0-26100 x86_64", join(bin, "uname"));
  const env = {
    PATH: `${bin}:/usr/bin:/bin`,
    PROCESSOR_ARCHITECTURE: "AMD64",
    POWERSHELL_TELEMETRY_OPTOUT: "1",
    POWERSHELL_UPDATECHECK: "Off",
  };
  return setUp(t, { sshd: { shell: script(LOGIN_SHELLS[shell]), env, options: ["LogLevel VERBOSE"] }, target });
}

/** Uploads the daemon. Windows has no executable bit, so the script sets none, and here that must be made up for. */
async function install(host, folder = host.installDir) {
  assert.match(await host.fails("daemon", "daemon_failed"), /Permission denied/);
  assert.ok(readFileSync(join(folder, NAME)).equals(readFileSync(DAEMON)));
  chmodSync(join(folder, NAME), 0o700);
}

describe("Windows", { concurrency: 2 }, () => {
  for (const shell of Object.keys(LOGIN_SHELLS)) {
    test(`under ${shell} it takes two commands on one login, and one once the relay knows`, async (t) => {
      const host = await windows(t, shell);
      await install(host);
      const commands = () => host.sshd.log().match(/^Starting session/gm).length;
      assert.deepEqual([host.sshd.logins(), commands(), list(host.installDir)], [1, 2, [NAME]]);
      await assertCarriesBytes((await host.connect()).env);
      assert.equal(commands(), 4);
      await (await host.connect()).connection.info();
      assert.equal(commands(), 5);
    });
  }

  test("a wrong file is replaced and old versions go, in an install_dir full of PowerShell's syntax", async (t) => {
    const install_dir = "é [a]'b\" $(ni x) `n";
    const host = await windows(t, "cmd.exe", () => ({ install_dir }));
    const folder = join(host.home, install_dir);
    const aged = (name, days) => {
      const time = Date.now() / 1000 - days * 86_400;
      utimesSync(put(join(folder, name), ""), time, time);
      return name;
    };
    script("touch ~/ran", join(folder, NAME));
    aged(`pi-env-${"a".repeat(32)}.exe`, 31);
    aged(`.pi-env-${"b".repeat(32)}.tmp`, 2);
    const kept = [NAME, aged(`pi-env-${"c".repeat(32)}.exe`, 29), aged("notes.exe", 90)];
    await install(host, folder);
    assert.deepEqual(list(folder), kept.sort());
    for (const name of ["ran", "x"]) assert.ok(!existsSync(join(host.home, name)));
  });

  test("an interrupted upload leaves nothing", async (t) => {
    let proxy;
    t.after(() => proxy?.stop());
    const host = await windows(t, "cmd.exe", async (sshd) => {
      proxy = await startProxy(sshd.port);
      return { port: proxy.port };
    });
    proxy.cutAfter(400_000, "up");
    await host.fails("install folder", "host_disconnected");
    await waitFor(() => existsSync(host.installDir) && list(host.installDir).length === 0);
  });

  test("a folder that cannot be made is reported", async (t) => {
    const host = await windows(t, "cmd.exe");
    put(join(host.home, ".pi"), "a file");
    assert.match(await host.fails("install folder", "install_failed"), /cannot be written to.*`install_dir`/);
  });
});
