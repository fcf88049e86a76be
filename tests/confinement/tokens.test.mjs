// A token with a root gives a confined session or none.
import assert from "node:assert/strict";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { decodeJwt } from "jose";
import { connect, RemoteExecutionEnv } from "pi-env-web";
import { sh } from "../loads/host.mjs";
import { Link, refusal } from "../relay/link.mjs";
import { mint, relayFor } from "../relay/support.mjs";
import { context, RELAY, RELEASED, run, start, startChain, tempDir, waitFor } from "../support/index.mjs";
import { startConfined } from "./support.mjs";

const confinedTo = (root) => ({ ver: 2, root });

test("the released relay refuses a token with a root, and takes one without", async (t) => {
  const relay = await relayFor(t);
  const released = await relayFor(t, { binary: RELEASED.relay, settings: { state_dir: relay.stateDir } });
  const root = tempDir("root");
  const token = await relay.token({ root: `${root}/` });
  assert.partialDeepStrictEqual(decodeJwt(token), confinedTo(root));
  assert.equal((await refusal(released.url, token)).code, "version_mismatch");
  assert.equal((await refusal(released.url, await relay.token())).code, "accepted");
  assert.equal((await Link.open(relay.url, token)).hello.root, root);
});

test("a root that is malformed, or lacks its version, opens nothing", async (t) => {
  const relay = await relayFor(t);
  const root = tempDir("root");
  for (const bad of ["", "/", "work", "~/work", `${root}/..`, `${root}\n`, null, 7, [root]]) {
    const { code, message } = await refusal(relay.url, await mint(relay, confinedTo(bad)));
    assert.deepEqual([code, /bad `root`/.test(message)], ["unauthorized", true], JSON.stringify(bad));
  }
  for (const claims of [{ root }, { root, ver: 1 }]) {
    assert.match((await refusal(relay.url, await mint(relay, claims))).message, /without `ver: 2`/);
  }
  assert.equal((await refusal(relay.url, await mint(relay, { root, ver: 3 }))).code, "version_mismatch");
  const minted = await relay.cli("token", "--target", "local", "--allow", "read", "--root", "work");
  assert.deepEqual([minted.code, minted.stdout], [2, ""]);
  assert.match(minted.stderr, /absolute path/);
});

for (const [daemon, options, cause] of [
  ["the released daemon", { relay: { targets: { ssh: { daemon: RELEASED.daemon } } } }, /did not confirm/],
  ["a daemon without our features", { features: "" }, /did not confirm/],
  ["an old kernel", { sshd: { env: { PI_ENV_LANDLOCK_ABI: "2" } } }, /lacks Landlock ABI 3/],
]) {
  test(`with ${daemon}, a token with a root is refused, and the doctor says so`, async (t) => {
    const chain = await startChain(options);
    t.after(() => chain.stop());
    const connection = chain.connect({ token: await chain.relay.token({ root: chain.cwd }) });
    await assert.rejects(connection.info(), { code: "confinement_unavailable", message: cause });
    assert.equal(await sh(chain.env, "echo still served"), "still served\n");
    const doctor = await chain.relay.cli("doctor", "ssh");
    assert.equal(doctor.code, 0);
    assert.match(doctor.stdout, /^no +confinement +tokens with a root are refused/m);
  });
}

test("a root through which code could run before the next confinement is refused", async (t) => {
  const chain = await startChain({ relay: { targets: { ssh: { install_dir: `${tempDir("install")}/a/b` } } } });
  t.after(() => chain.stop());
  const { home } = chain.sshd;
  const install = dirname((await sh(chain.env, "readlink /proc/$PPID/exe")).trim());
  for (const folder of [join(home, ".ssh"), join(install, "roots"), join(home, "project")]) mkdirSync(folder);
  symlinkSync(home, join(chain.cwd, "link"));
  writeFileSync(join(chain.cwd, "file"), "");
  for (const [root, cause] of [
    [home, /contains the home folder/],
    [dirname(home), /contains the home folder/],
    [join(home, ".ssh"), /`.ssh`/],
    [dirname(install), /contains the install folder/],
    [join(install, "roots"), /part of the install folder/],
    [chain.relay.dir, /contains the relay's `state_dir`/],
    [join(chain.cwd, "link"), /symbolic link/],
    [join(chain.cwd, "file"), /not a folder/],
    [join(chain.cwd, "missing"), /must be a folder that exists/],
  ]) {
    const connection = chain.connect({ token: await chain.relay.token({ root }) });
    await assert.rejects(connection.info(), { code: "confinement_unavailable", message: cause }, root);
  }
  const root = join(home, "project");
  assert.equal((await chain.connect({ token: await chain.relay.token({ root }) }).info()).home, root);
  assert.match((await chain.relay.cli("doctor", "ssh")).stdout, /^ok +confinement/m);
});

test("a root's name stays text, also through a login shell", async (t) => {
  const root = join(tempDir("root"), `a "b" 'c' $(touch x) \\ é!`);
  mkdirSync(root);
  const chain = await startChain({ relay: { targets: { ssh: { login_shell: true }, local: { login_shell: true } } } });
  t.after(() => chain.stop());
  for (const target of ["ssh", "local"]) {
    const connection = chain.connect({ target, token: await chain.relay.token({ target, root }) });
    assert.equal((await connection.info()).home, root);
  }
});

test("a resume, a ticket or a renewal never changes a session's root", async (t) => {
  const relay = await relayFor(t);
  const claims = [{}, confinedTo(tempDir("alice")), confinedTo(tempDir("bob"))];
  const tokens = await Promise.all(claims.map((extra) => mint(relay, extra)));
  for (const own of tokens.slice(0, 2)) {
    const link = await Link.open(relay.url, own);
    for (const token of tokens.filter((other) => other !== own)) {
      for (const fields of [{ mode: "ticket" }, { mode: "resume", owner: link.owner, dial: 99 }]) {
        const { closed } = await new Link(relay.url, token, { session: link.session }).dial(fields);
        assert.deepEqual([closed?.code, /`root`/.test(closed?.message)], ["forbidden", true]);
      }
      assert.ok(await link.works());
      link.socket.send(JSON.stringify({ renew: { token } }));
      assert.equal((await link.closed()).code, "forbidden");
      assert.ok((await link.dial()).opened);
    }
  }
});

test("sessions share an ssh login only within one root, and the log names it", async (t) => {
  const chain = await startConfined();
  t.after(() => chain.stop());
  const connections = [];
  for (const root of [undefined, chain.root, chain.outside, chain.root, undefined]) {
    connections.push(chain.connect({ token: await chain.relay.token({ root }) }));
    assert.equal((await connections.at(-1).info()).home, root ?? chain.sshd.home);
  }
  await waitFor(() => chain.sshd.logins() >= 3);
  assert.equal(chain.sshd.logins(), 3);
  await connections[2].close();
  for (const event of ["started", "ended"]) {
    await waitFor(() => new RegExp(`session ${event} .*root="${chain.outside}"`).test(chain.relay.log()));
  }
});

test("up --root opens that folder, and nothing else", async (t) => {
  const home = tempDir("home");
  const [root, options] = [join(home, "project"), { cwd: home, env: { HOME: home, XDG_STATE_HOME: "" } }];
  mkdirSync(root);
  writeFileSync(join(home, "secret"), "");
  const up = start(RELAY, ["up", "--port", "0", "--root", "project"], options);
  t.after(() => up.stop());
  const link = new URL((await up.waitForOutput(/^(http:\S+)\n/))[1]);
  const { token, target, cwd } = Object.fromEntries(new URLSearchParams(link.hash.slice(1)));
  assert.equal(cwd, root);
  const connection = connect({ url: `ws://${link.host}`, token, target });
  const env = new RemoteExecutionEnv({ connection, id: "up", cwd });
  assert.equal(await sh(env, "touch made; ls"), "made\n");
  assert.equal((await env.readTextFile("../secret", context)).error?.code, "permission_denied");
  await connection.close();

  for (const [flags, cause] of [
    [["--root", "."], /choose a folder that holds only the project/],
    [["--root", "missing"], /--root "missing"/],
    [["--root", "project", "--cwd", "."], /--cwd .* is outside --root/],
  ]) {
    const { code, stdout, stderr } = await run(RELAY, ["up", "--port", "0", ...flags], options);
    assert.deepEqual([code, stdout], [1, ""]);
    assert.match(stderr, cause);
  }
});
