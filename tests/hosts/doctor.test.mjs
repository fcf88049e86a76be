// Each broken step has one code and one message, the same from the doctor and from a client's call.
import assert from "node:assert/strict";
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { context, descendants, isAlive, startProxy, tempDir, waitFor } from "../support/index.mjs";
import { exec, put, script, setUp } from "./host.mjs";

const STEPS = [
  "config",
  "ssh binary",
  "route",
  "host key",
  "login",
  "platform",
  "install folder",
  "daemon",
  "first call",
  "confinement",
];

const passed = (text) => [...text.matchAll(/^ok {4}(.+?)(?: {2}|$)/gm)].map((match) => match[1]);

/** A port that stays ours and resets every connection. */
async function refusingPort(t) {
  const proxy = await startProxy(0);
  t.after(() => proxy.stop());
  proxy.refuse();
  return proxy.port;
}

/** A name, the step, the code, what the message says, and the options of `setUp` or a function from the test to them. */
const FAULTS = [
  [
    "a missing key file",
    "config",
    "invalid_target",
    /`identity_file`/,
    { target: { identity_file: "missing" }, trust: false },
  ],
  ["no ssh", "ssh binary", "ssh_unavailable", /OpenSSH/, { env: { PATH: tempDir("empty") }, trust: false }],
  [
    "no sshd",
    "route",
    "host_unreachable",
    /reset|closed/i,
    async (t) => ({ target: { port: await refusingPort(t) }, trust: false }),
  ],
  [
    "a ProxyCommand that fails",
    "route",
    "host_unreachable",
    /log in to the VPN/,
    { sshConfig: "ProxyCommand sh -c 'echo log in to the VPN >&2'", trust: false },
  ],
  [
    "no cipher in common",
    "route",
    "host_unreachable",
    /no matching cipher/,
    { sshConfig: "Ciphers aes128-cbc", trust: false },
  ],
  ["an unknown key", "host key", "host_key_unknown", /pi-env-relay trust/, { trust: false }],
  [
    "only passwords",
    "login",
    "login_failed",
    /Permission denied \(password\)/,
    { sshd: { options: ["PubkeyAuthentication no", "PasswordAuthentication yes"] } },
  ],
  [
    "only interactive sessions",
    "login",
    "shell_failed",
    /Interactive sessions only.*without a terminal/,
    { sshd: { shell: script("[ -t 0 ] || { echo Interactive sessions only >&2; exit 1; }") } },
  ],
  [
    "a banner without a newline, and no sessions",
    "login",
    "shell_failed",
    /open failed/,
    { sshd: { options: ["MaxSessions 0", `Banner ${put(join(tempDir("banner"), "text"), "Authenticated to use")}`] } },
  ],
  [
    "no sessions behind a proxy",
    "login",
    "shell_failed",
    /open failed/,
    { sshd: { options: ["MaxSessions 0"] }, sshConfig: "ProxyCommand busybox nc %h %p" },
  ],
  ["no sessions", "login", "shell_failed", /open failed/, { sshd: { options: ["MaxSessions 0"] } }],
  ["a missing daemon", "platform", "daemon_missing", /`daemon`/, { target: { daemon: "missing" } }],
  [
    "a file in the folder's place",
    "install folder",
    "install_failed",
    /`install_dir`/,
    { target: { install_dir: "/dev/null/x" } },
  ],
  [
    "a daemon that exits",
    "daemon",
    "daemon_failed",
    /GLIBC_9 not found/,
    { target: { daemon: script("echo GLIBC_9 not found >&2; exit 1") } },
  ],
  [
    "a daemon that exits as ssh would",
    "daemon",
    "daemon_failed",
    /killed.*; no\)/,
    { target: { daemon: script("echo no >&2; exit 255") } },
  ],
  [
    "a daemon that is no program",
    "daemon",
    "daemon_failed",
    /built for that machine/,
    { target: { daemon: put(join(tempDir("bad"), "daemon"), "\x7fELF\0\0\0\n") } },
  ],
  [
    "a daemon that prints text",
    "daemon",
    "daemon_failed",
    /not frames/,
    { target: { daemon: script('echo "PI-ENV $3"; echo some text; cat >/dev/null') } },
  ],
];

describe("diagnoses", { concurrency: 3 }, () => {
  for (const [name, step, code, pattern, options] of FAULTS) {
    test(`${name} is ${code}`, async (t) => {
      const host = await setUp(t, typeof options === "function" ? await options(t) : options);
      assert.match(await host.fails(step, code), pattern);
      const { error } = await (await host.connect()).env.readTextFile("file", context);
      assert.equal(error.cause.code, code);
      assert.match(error.message, pattern);
    });
  }

  test("the doctor lists every step, and stops a target at the first broken one", async (t) => {
    const host = await setUp(t, { target: { daemon: undefined } });
    assert.deepEqual(passed(await host.works()), STEPS);
    assert.equal(host.sshd.logins(), 1);
    assert.deepEqual(passed(await host.works("local")), ["config", "platform", "daemon", "first call", "confinement"]);

    put(`${host.sshd.identityFile}.pub`, "");
    const { code, stdout, stderr } = await host.relay.cli("doctor");
    assert.equal(code, 1);
    assert.deepEqual(passed(stdout), [
      "config",
      "platform",
      "daemon",
      "first call",
      "confinement",
      "ssh binary",
      "route",
      "host key",
    ]);
    assert.match(stderr, /1 of 2 targets.*"ssh"/);
  });

  test("the doctor names a mistake in the config, and an unknown target", async (t) => {
    const { relay } = await setUp(t, { trust: false });
    assert.match((await relay.cli("doctor", "shh")).stdout, /^FAIL +config +.*no target "shh".*"ssh"/);
    appendFileSync(relay.config, '[targets.bad]\nhost = "-oProxyCommand=x"\n');
    const { code, stdout } = await relay.cli("doctor");
    assert.equal(code, 1);
    assert.match(stdout, /^FAIL +config +.*bad.*not start with "-"/);
  });

  test("the doctor warns of a host that kills the account's processes at logout", async (t) => {
    // No logind runs here. This answers as busctl does, from a file for each property.
    const bin = tempDir("bin");
    script(`[ "$1 $2" = "get-property org.freedesktop.login1" ] && cat "${bin}/$5"`, join(bin, "busctl"));
    script("echo ann", join(bin, "id"));
    const host = await setUp(t, { sshd: { env: { PATH: `${bin}:/usr/bin:/bin`, XDG_SESSION_ID: "7" } } });
    for (const [KillUserProcesses, KillOnlyUsers, KillExcludeUsers, warns] of [
      ["b true", "as 0", "as 0", true],
      ["b false", "as 0", "as 0", false],
      ["b true", "as 0", 'as 2 "root" "ann"', false],
      ["b true", 'as 1 "anna"', "as 0", false],
      ["b false", 'as 1 "ann"', "as 0", true],
    ]) {
      const properties = { KillUserProcesses, KillOnlyUsers, KillExcludeUsers };
      for (const [name, value] of Object.entries(properties)) put(join(bin, name), `${value}\n`);
      assert.equal(/warning: .*KillUserProcesses/.test(await host.works()), warns, JSON.stringify(properties));
    }
  });

  test("a host's words cannot steer the terminal", async (t) => {
    const shell = script(String.raw`printf '\033]0;title\007 \302\233 closed\n' | tee /dev/stderr; exit 1`);
    const { stdout, stderr } = await (await setUp(t, { sshd: { shell } })).relay.cli("doctor", "ssh");
    assert.match(stdout, /closed/);
    assert.doesNotMatch((stdout + stderr).replaceAll("\n", ""), /\p{Cc}/u);
  });

  for (const [what, code, victim] of [
    ["the daemon", "daemon_exited", (_, daemon) => [daemon, "SIGKILL"]],
    ["ssh", "host_disconnected", (relay) => [descendants(relay.pid)[0], "SIGKILL"]],
  ]) {
    test(`when ${what} ends, the session's reason is ${code} and the next call works`, async (t) => {
      const host = await setUp(t);
      const { connection, env } = await host.connect();
      const { pid } = await connection.info();
      process.kill(...victim(host.relay, pid));
      await waitFor(() => connection.state.status === "idle" && !isAlive(pid));
      assert.equal(connection.state.reason.code, code);
      assert.equal(await exec(env, "echo again"), "again\n");
    });
  }

  test("ssh and the daemon end with a relay that is killed", async (t) => {
    const host = await setUp(t);
    const { pid } = await (await host.connect()).connection.info();
    const family = [pid, ...descendants(host.relay.pid)];
    host.relay.signal("SIGKILL");
    await waitFor(() => !family.some(isAlive), "them to end", { timeoutMs: 20_000 });
  });
});
