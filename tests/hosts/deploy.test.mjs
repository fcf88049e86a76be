// Getting the right daemon onto a POSIX host, and what happens when that cannot be done.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, readFileSync, statSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { DAEMON, RELAY, startProxy, tempDir, waitFor, which } from "../support/index.mjs";
import { exec, INSTALL_DIR, installedName, list, put, script, setUp } from "./host.mjs";

const DAY_SECONDS = 86_400;
const DAEMON_BYTES = statSync(DAEMON).size;

/** A `PATH` on which these scripts hide the programs of the same names. */
function pathWith(scripts) {
  const folder = tempDir("bin");
  for (const [name, body] of Object.entries(scripts)) script(body, join(folder, name));
  return `${folder}:/usr/bin:/bin`;
}

/** A host whose ssh connections pass through a proxy. */
async function behindProxy(t, shape) {
  let proxy;
  const target = async (sshd) => {
    proxy = await startProxy(sshd.port, shape);
    return { port: proxy.port };
  };
  t.after(() => proxy?.stop());
  return { host: await setUp(t, { target }), proxy };
}

describe("deployment", { concurrency: 3 }, () => {
  test("one login uploads and starts the daemon, and the next session only starts it", async (t) => {
    const host = await setUp(t);
    const file = join(host.installDir, installedName());
    assert.equal(host.sshd.logins(), 0, "trusting the key logged in");

    assert.equal(await exec((await host.connect()).env, "echo one"), "one\n");
    assert.equal(host.sshd.logins(), 1);
    assert.deepEqual(list(host.installDir), [installedName()]);
    assert.ok(readFileSync(file).equals(readFileSync(DAEMON)));
    for (const path of [file, host.installDir]) assert.equal(statSync(path).mode & 0o777, 0o700);

    const { ino } = statSync(file);
    assert.equal(await exec((await host.connect()).env, "echo two"), "two\n");
    assert.equal(host.sshd.logins(), 1);
    assert.equal(statSync(file).ino, ino, "it was uploaded again");
  });

  test("the start script leaves nothing of its own in a command's environment", async (t) => {
    const host = await setUp(t, { sshd: { env: { LC_ALL: "C.UTF-8", temp: "mine", hasher: "mine" } } });
    const { env } = await host.connect();
    assert.equal(await exec(env, 'echo "$LC_ALL $temp $hasher"; env | grep pi_env_ || true'), "C.UTF-8 mine mine\n");
    assert.notEqual(await exec(env, "umask"), "0077\n");
  });

  test("an installed file with the wrong hash is replaced and never runs", async (t) => {
    const host = await setUp(t);
    const file = script("touch ~/ran", join(host.installDir, installedName()));
    assert.match(await host.works(), /uploaded the daemon/);
    assert.ok(readFileSync(file).equals(readFileSync(DAEMON)));
    assert.ok(!existsSync(join(host.home, "ran")));
  });

  test("an upload that arrives changed never runs", async (t) => {
    const PATH = pathWith({ head: `${which("head")} "$@" | sed s/right/wrong/` });
    const host = await setUp(t, { sshd: { env: { PATH } }, target: { daemon: script("touch ~/right") } });
    assert.match(await host.fails("install folder", "install_failed"), /wrong hash/);
    assert.deepEqual([list(host.home), list(host.installDir)], [[".pi"], []]);
  });

  test("an interrupted upload leaves nothing, and the next one works", async (t) => {
    const { host, proxy } = await behindProxy(t);
    proxy.cutAfter(DAEMON_BYTES >> 1, "up");
    await host.fails("install folder", "host_disconnected");
    await waitFor(() => existsSync(host.installDir) && list(host.installDir).length === 0);
    assert.match(await host.works(), /uploaded the daemon/);
  });

  test("a slow upload reports what has arrived", async (t) => {
    const { host } = await behindProxy(t, { up: { bytesPerSecond: Math.ceil(DAEMON_BYTES / 5) } });
    const lines = [];
    const { connection } = await host.connect({ onLog: (line) => lines.push(line) });
    await connection.info();
    const sent = [...lines.join("\n").matchAll(/uploading the daemon: (\d+) of/g)].map((match) => Number(match[1]));
    assert.ok(
      sent.some((kib) => kib > 0 && kib * 1024 < DAEMON_BYTES),
      lines.join("\n"),
    );
    assert.deepEqual(
      sent,
      sent.toSorted((a, b) => a - b),
    );
  });

  test("eight first connections at once succeed in a home where locks and links fail", async (t) => {
    const calls = "flock,?link,linkat";
    const shell = script(
      `exec strace -fqq -o /dev/null --seccomp-bpf -e trace=${calls} -e inject=${calls}:error=ENOLCK sh "$@"`,
    );
    const host = await setUp(t, { sshd: { shell } });
    const clients = await Promise.all(Array.from({ length: 8 }, () => host.connect()));
    const outputs = await Promise.all(clients.map(({ env }) => exec(env, "flock . true 2>/dev/null || echo no locks")));
    assert.deepEqual(outputs, Array(8).fill("no locks\n"));
    assert.deepEqual(list(host.installDir), [installedName()]);
  });

  test("versions unused for 30 days go, and all else stays", async (t) => {
    const host = await setUp(t);
    const age = (name, days) => {
      const path = join(host.installDir, name);
      if (!existsSync(path)) put(path, "");
      const time = Date.now() / 1000 - days * DAY_SECONDS;
      utimesSync(path, time, time);
      return name;
    };
    await host.works();
    age(`pi-env-${"a".repeat(32)}`, 30.1);
    age(`.pi-env.${"b".repeat(32)}`, 1.1);
    const kept = [
      age(installedName(), 90),
      age(`pi-env-${"c".repeat(32)}`, 29.9),
      age(`.pi-env.${"d".repeat(32)}`, 0.5),
      age("pi-env-notes", 90),
    ];
    const ofPi = age(`../pi-env-${"e".repeat(32)}`, 90);
    assert.match(await host.works(), /has the daemon/);
    assert.deepEqual(list(host.installDir), kept.sort());
    assert.ok(existsSync(join(host.installDir, ofPi)));
    assert.ok(Date.now() - statSync(join(host.installDir, installedName())).mtimeMs < DAY_SECONDS * 1000);
  });

  const awkward = `-a b'c"d $(touch x) \`touch y\` *\\!é`;
  for (const [kind, setting, folder] of [
    ["relative and full of shell syntax", () => awkward, awkward],
    ["under ~", () => "~/tools", "tools"],
    ["absolute", (sshd) => join(sshd.home, "opt/pi"), "opt/pi"],
  ]) {
    test(`install_dir may be ${kind}`, async (t) => {
      const host = await setUp(t, { target: (sshd) => ({ install_dir: setting(sshd) }) });
      await host.works();
      assert.deepEqual(list(join(host.home, folder)), [installedName()]);
      assert.deepEqual(list(host.home), [folder.split("/")[0]]);
    });
  }

  test("`daemon` names the binary to deploy", async (t) => {
    const daemon = script(`exec env DEPLOYED=mine ${DAEMON} "$@"`);
    const host = await setUp(t, { target: { daemon } });
    assert.equal(await exec((await host.connect()).env, "echo $DEPLOYED"), "mine\n");
    assert.deepEqual(list(host.installDir), [installedName(daemon)]);
  });

  for (const [kind, options, cause] of [
    ["noexec", "noexec", /noexec/],
    ["read-only", "ro", /read-only/],
    ["too small for the daemon", "size=64k", /disk or the quota is full/],
    ["full", "size=4k", /disk or the quota is full/],
  ]) {
    test(`a home that is ${kind} gives that cause, names install_dir and keeps no partial file`, async (t) => {
      // The mount lasts as long as the login, so the login itself lists what is left.
      const report = join(tempDir("report"), "files");
      const login = script(`mount -t tmpfs -o ${options} tmpfs "$HOME" && cd "$HOME" || exit
        { head -c 4096 /dev/zero >filler; } 2>/dev/null
        sh "$@"
        find . -type f ! -name filler >${report}.new && mv ${report}.new ${report}`);
      const host = await setUp(t, { sshd: { shell: `${which("unshare")} -rm ${login}` } });
      const message = await host.fails("install folder", "install_failed");
      assert.match(message, cause);
      assert.match(message, /`install_dir`/);
      await waitFor(() => existsSync(report));
      assert.equal(readFileSync(report, "utf8"), "");
    });
  }

  test("a home that cannot be written to is refused, unless it has the daemon already", async (t) => {
    const host = await setUp(t, { sshd: { unprivileged: true } });
    const locked = async (folder, work) => {
      chmodSync(folder, 0o555);
      await work().finally(() => chmodSync(folder, 0o755));
    };
    await locked(host.home, async () => {
      assert.match(await host.fails("install folder", "install_failed"), /Permission denied.*`install_dir`/);
    });
    await host.works();
    await locked(join(host.home, INSTALL_DIR), () => host.works());
  });

  test("a host that lacks a daemon, or can have none, is told what to do", async (t) => {
    const PATH = pathWith({ uname: '[ "$1" = -sm ] && cat ~/uname' });
    const host = await setUp(t, { sshd: { env: { PATH } }, binary: relayAlone(), target: { daemon: undefined } });
    put(join(host.home, "uname"), "Darwin arm64");
    assert.match(await host.fails("platform", "daemon_missing"), /npm run build:daemons -- darwin-arm64/);
    put(join(host.home, "uname"), "FreeBSD riscv64");
    assert.match(await host.fails("platform", "unsupported_platform"), /FreeBSD riscv64.*`daemon`/);
    assert.deepEqual(list(host.home), ["uname"]);
  });

  test("a daemon that needs the relay's libc names the command for a portable one", async (t) => {
    const binary = relayAlone();
    script("echo GLIBC_9 not found >&2; exit 1", join(binary, "../pi-env"));
    const host = await setUp(t, { binary, target: { daemon: undefined } });
    assert.match(await host.fails("daemon", "daemon_failed"), /GLIBC_9.*npm run build:daemons -- linux-(x|arm)64/);
  });

  test("the relay picks the daemon for the host's platform from beside its binary", async (t) => {
    const binary = relayAlone();
    const beside = (name) => script(`# ${name}\nexec ${DAEMON} "$@"`, join(binary, "../daemons", name));
    const [wanted] = ["pi-env-darwin-arm64", "pi-env-darwin-x64", "pi-env-linux-arm64"].map(beside);
    const PATH = pathWith({ uname: '[ "$1" = -sm ] && echo Darwin arm64' });
    const host = await setUp(t, { sshd: { env: { PATH } }, binary, target: { daemon: undefined } });
    await host.works();
    assert.deepEqual(list(host.installDir), [installedName(wanted)]);
  });
});

/** A copy of the relay with no daemon beside it. */
function relayAlone() {
  const path = join(tempDir("alone"), "pi-env-relay");
  execFileSync("cp", [RELAY, path]);
  return path;
}
