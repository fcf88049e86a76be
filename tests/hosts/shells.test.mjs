// Login shells, their start-up files, and hosts with few tools.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { context, DAEMON, getOrThrow, tempDir, which } from "../support/index.mjs";
import { assertCarriesBytes, exec, installedName, list, put, script, setUp } from "./host.mjs";

const NOISE = "cat ~/noise";
const EXPORT_PATH = "export PATH=$HOME/bin:$PATH";

/** For each shell, the file that every command reads if there is one, and the one that only a login reads. */
const SHELLS = {
  sh: { profile: ".profile", addPath: EXPORT_PATH },
  bash: { always: ".bashrc", profile: ".bash_profile", addPath: EXPORT_PATH },
  zsh: { always: ".zshenv", profile: ".zprofile", addPath: EXPORT_PATH },
  tcsh: { always: ".tcshrc", profile: ".login", addPath: "setenv PATH ~/bin:$PATH" },
  fish: {
    always: ".config/fish/config.fish",
    profile: ".config/fish/conf.d/login.fish",
    addPath: "status is-login; and set -x PATH ~/bin $PATH",
  },
};

/** A host whose login shell is `name`. `files.home` has the text of its start-up files. */
async function withShell(t, name, files) {
  const shell = which(name);
  const host = await setUp(t, { sshd: { shell, env: { SHELL: shell } }, target: { login_shell: files.login } });
  for (const [path, text] of Object.entries(files.home)) put(join(host.home, path), `${text}\n`);
  return host;
}

/** A folder with every applet of BusyBox but those named. */
function busyboxFolder(folder, without = []) {
  mkdirSync(folder, { recursive: true });
  const applets = execFileSync(which("busybox"), ["--list"], { encoding: "utf8" }).trim().split("\n");
  for (const name of applets.filter((applet) => !without.includes(applet))) {
    symlinkSync(which("busybox"), join(folder, name));
  }
  return folder;
}

describe("login shells", { concurrency: 5 }, () => {
  // First, since they wait out a limit while the others run.
  for (const [kind, text] of [
    ["swallows stdin", "cat >/dev/null"],
    ["execs fish", `exec ${which("fish")}`],
  ]) {
    test(`a profile that ${kind} fails in bounded time with the cause`, async (t) => {
      const host = await withShell(t, "sh", { login: true, home: { ".profile": `echo last words; ${text}` } });
      assert.match(await host.fails("login", "shell_failed"), /last words.*must not read stdin or start another shell/);
    });
  }

  for (const [name, { always, profile, addPath }] of Object.entries(SHELLS)) {
    for (const login of [false, true]) {
      test(`${name} with 100 KB of start-up output, ${login ? "with" : "without"} login_shell`, async (t) => {
        const home = {
          ...(always && { [always]: `${NOISE}; sh -c '${NOISE} >&2'` }),
          [profile]: `${NOISE}\n${addPath}`,
        };
        const host = await withShell(t, name, { login, home });
        put(join(host.home, "noise"), "PI-ENV 0\n\0\x1b[31mÿ motd".repeat(5000));
        script("echo found", join(host.home, "bin/only-in-profile"));

        const lines = [];
        const { env } = await host.connect({ onLog: (line) => lines.push(line) });
        await assertCarriesBytes(env);
        if (login || name !== "sh") assert.match(lines.join("\n"), /motd/);
        const found = await exec(env, ["sh", "-c", "only-in-profile 2>/dev/null || echo missing"]);
        assert.equal(found, login ? "found\n" : "missing\n");
        assert.equal(host.sshd.logins(), 1);
        assert.deepEqual(list(host.installDir), [installedName()]);
      });
    }
  }

  for (const [kind, text] of [
    ["execs zsh", `exec ${which("zsh")}`],
    ["execs bash", `exec ${which("bash")}`],
    ["asks a question", "printf 'Update now? '; read answer"],
    ["leaves a job in the background", "(while sleep 0.2 && kill -0 $$; do :; done) 2>/dev/null &"],
    ["turns on the strict options", "set -euC; export SHELLOPTS=errexit:nounset:noclobber CDPATH=/ IFS=x"],
  ]) {
    test(`a profile that ${kind} works`, async (t) => {
      await (await withShell(t, "sh", { login: true, home: { ".profile": text } })).works();
    });
  }

  for (const [kind, text, said] of [
    ["execs tcsh", `exec ${which("tcsh")}`, /Unmatched/],
    ["exits", "echo account suspended; exit 3", /account suspended/],
  ]) {
    test(`a profile that ${kind} fails with the cause`, async (t) => {
      const host = await withShell(t, "sh", { login: true, home: { ".profile": text } });
      const message = await host.fails("login", "shell_failed");
      assert.match(message, said);
      assert.match(message, /start-up files/);
    });
  }

  test("login_shell also applies to a local target", async (t) => {
    const host = await setUp(t, { targets: { local: { login_shell: true } }, env: { SHELL: "/bin/sh" } });
    put(join(host.relay.home, ".profile"), "printf hello; export FROM_PROFILE=yes\n");
    assert.equal(await exec((await host.connect({ target: "local" })).env, "echo $FROM_PROFILE"), "yes\n");
  });

  test("bash as sh is not upset by the options that a profile exports", async (t) => {
    const bin = tempDir("bin");
    symlinkSync(which("bash"), join(bin, "sh"));
    const env = { PATH: `${bin}:/usr/bin:/bin`, SHELLOPTS: "errexit:nounset:noclobber:pipefail" };
    await (await setUp(t, { sshd: { shell: which("dash"), env } })).works();
  });

  for (const [kind, without, extra] of [
    ["BusyBox alone", [], []],
    ["BusyBox without head", ["head"], []],
    ["openssl for the hash", ["sha256sum"], ["openssl"]],
    ["no way to hash", ["sha256sum"], []],
  ]) {
    test(`a host with ${kind}`, async (t) => {
      const bin = busyboxFolder(tempDir("bin"), [...without, "sh"]);
      // Debian's BusyBox shell prefers its applets to PATH, so another shell shows what happens without one.
      symlinkSync(which(without.length > 0 ? "dash" : "busybox"), join(bin, "sh"));
      for (const name of extra) symlinkSync(which(name), join(bin, name));
      // dd, which stands in for head, copies byte by byte.
      const target = without.includes("head") ? { daemon: script(`exec ${DAEMON} "$@"`) } : {};
      const host = await setUp(t, { sshd: { shell: join(bin, "sh"), env: { PATH: bin } }, target });
      if (kind === "no way to hash") {
        assert.match(await host.fails("install folder", "install_failed"), /sha256sum, shasum or openssl/);
      } else {
        assert.match(await host.works(), /uploaded the daemon/);
        assert.match(await host.works(), /has the daemon/);
      }
    });
  }

  test("a host like Termux, with no /tmp, /bin or TMPDIR, installs, runs commands and spills", async (t) => {
    const files = "/data/data/com.termux/files";
    const [prefix, home] = [tempDir("prefix"), tempDir("home")];
    const bin = busyboxFolder(join(prefix, "bin"), ["uname", "sh"]);
    symlinkSync(which("dash"), join(bin, "sh"));
    mkdirSync(join(prefix, "tmp"));
    put(join(bin, "uname"), `#!${files}/usr/bin/sh\n[ $1 = -o ] && echo Android || echo Linux aarch64\n`, 0o755);
    const shared = ["/lib", "/lib64", "/usr/lib", which("busybox"), which("dash")];
    const shell = script(`exec ${which("bwrap")} ${shared.map((path) => `--ro-bind-try ${path} ${path}`).join(" ")} \
      --dev /dev --bind /proc /proc --bind ${prefix} ${files}/usr --bind ${home} ${files}/home --remount-ro / \
      --chdir ${files}/home --clearenv --setenv HOME ${files}/home --setenv PREFIX ${files}/usr \
      --setenv PATH ${files}/usr/bin ${files}/usr/bin/sh "$@"`);
    const host = await setUp(t, { sshd: { shell } });

    const lines = [];
    const { env } = await host.connect({ onLog: (line) => lines.push(line) });
    env.cwd = `${files}/home`;
    assert.equal(await exec(env, "ls /tmp /bin 2>/dev/null; echo $TMPDIR"), `${files}/usr/tmp\n`);
    for (const advice of [/termux-wake-lock/, /TMPDIR/, /termux-exec/]) assert.match(lines.join("\n"), advice);
    assert.ok(existsSync(join(home, ".pi/mobile/tools/web", installedName())));

    const spill = { afterBytes: 10, afterLines: 1 };
    const { spillPath } = getOrThrow(await env.exec("seq 100", { spill }, context));
    assert.equal(readFileSync(spillPath.replace(`${files}/usr`, prefix), "utf8").split("\n").length, 101);

    rmSync(join(prefix, "tmp"), { recursive: true });
    const folder = getOrThrow(await (await host.connect()).env.createTempDir("x", context));
    assert.ok(folder.startsWith(`${files}/home/.pi/mobile/tools/web/tmp/x`), folder);
  });

  test("a host with /tmp gets no TMPDIR, and no advice about Termux", async (t) => {
    const host = await setUp(t, { sshd: { env: { TMPDIR: undefined } } });
    assert.doesNotMatch(await host.works(), /warning/);
    assert.equal(await exec((await host.connect()).env, 'echo "[$TMPDIR]"'), "[]\n");
  });
});
