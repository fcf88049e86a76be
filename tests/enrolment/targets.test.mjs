// Enrolled targets with a real sshd: their keys, their addresses, and their end.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { acceptHostKey, connect, exposePort, forgetHostKey, RemoteExecutionEnv, scanHostKey } from "pi-env-web";
import { echoSockets, startApp, Visitor } from "../previews/support.mjs";
import { ALL, metric, mint, reload } from "../relay/support.mjs";
import {
  context,
  descendants,
  freePort,
  generateKey,
  getOrThrow,
  isAlive,
  output,
  RELAY,
  start,
  tempDir,
  waitFor,
  which,
} from "../support/index.mjs";
import { enrollingRelay, filesWith, machineFor, privateKeys } from "./support.mjs";

async function connectTo(t, relay, target, claims) {
  const connection = connect({ url: relay.url, target, token: await mint(relay, { target, ...claims }) });
  t.after(() => connection.close());
  return connection;
}

test("two relays, no restart: enrol, add the key, trust, run a command, delete, and see the session end", async (t) => {
  const settings = { keep_login: "1h", telemetry: { metrics_listen: "127.0.0.1:0" } };
  const [first, sshd] = await Promise.all([enrollingRelay(t), machineFor(t)]);
  const second = await enrollingRelay(t, { beside: first, settings });
  assert.equal((await second.outcome("box")).code, "unknown_target");
  sshd.authorise((await first.enrol("box", sshd.machine)).publicKey);
  assert.equal((await second.outcome("box")).code, "host_key_unknown");
  const trusting = await connectTo(t, first, "box");
  const { lines, fingerprints } = await scanHostKey(trusting);
  assert.deepEqual(fingerprints, [sshd.fingerprint]);
  await acceptHostKey(trusting, lines);

  const connection = await connectTo(t, second, "box");
  const env = new RemoteExecutionEnv({ connection, id: "box", cwd: "~" });
  let printed = "";
  const running = env.exec("echo $$ $HOME; exec sleep 600", { onOutput: (text) => (printed += text) }, context);
  const [, pid, home] = await waitFor(() => printed.match(/^(\d+) (.*)\n/));
  assert.equal(home, sshd.home);
  const [here, detached, unrelated] = await Promise.all([first.open("box"), second.open("box"), second.open("local")]);
  detached.cut();
  assert.equal(await metric(second, 'sessions_started_total{target="(enrolled)"}'), 3);
  assert.equal(filesWith(first, sshd.hostPublicKey).length, 1);

  assert.equal(sshd.logins(), 2);
  assert.equal((await first.admin("DELETE", "/targets/box")).status, 204);
  const { error } = await running;
  assert.equal(error.cause.code, "unknown_target");
  assert.match(error.cause.message, /"box" was removed/);
  assert.equal((await here.closed()).code, "unknown_target");
  await waitFor(() => second.log().match(/session ended.*end="unknown_target"/g)?.length === 2);
  assert.equal((await detached.dial()).closed.code, "unknown_target");
  await waitFor(() => !isAlive(pid));
  // sshd has a process for each connection, whereas its log leaves out some of the ways in which one can end.
  await waitFor(() => descendants(sshd.pid).length === 0, "both relays to log out");
  assert.deepEqual([privateKeys(first), filesWith(first, sshd.hostPublicKey)], [[], []]);
  assert.ok(await unrelated.works());
});

test("a second target with the same host and user cannot use the first one's key or login", async (t) => {
  const [relay, sshd] = await Promise.all([enrollingRelay(t), machineFor(t)]);
  await relay.enrolWorking("alice", sshd);
  const link = await relay.open("alice");
  await relay.enrol("mallory", { ...sshd.machine, fingerprint: sshd.fingerprint });
  assert.equal((await relay.outcome("mallory")).code, "login_failed");
  await relay.enrol("unsure", sshd.machine);
  assert.equal((await relay.outcome("unsure")).code, "host_key_unknown");
  assert.ok(await link.works());
  assert.equal(sshd.logins(), 1);
});

test("a later target of the same name has nothing of the earlier one, even on a relay that missed the gap", async (t) => {
  const [first, sshd] = await Promise.all([enrollingRelay(t), machineFor(t)]);
  const second = await enrollingRelay(t, { beside: first, settings: { keep_login: "1h" } });
  const earlier = await first.enrolWorking("box", sshd);
  const oldTokens = [await mint(first, { target: "box" }), await mint(first, { target: "box", iat: undefined })];
  const link = await second.open("box");

  second.signal("SIGSTOP");
  await first.admin("DELETE", "/targets/box");
  const later = await first.enrol("box", sshd.machine);
  second.signal("SIGCONT");
  assert.notEqual(later.publicKey, earlier.publicKey);
  assert.equal((await second.outcome("box")).code, "host_key_unknown");
  assert.equal((await link.closed()).code, "unknown_target");
  await second.trust("box", sshd.fingerprint);
  assert.equal((await second.outcome("box")).code, "login_failed");

  sshd.authorise(later.publicKey);
  const renewing = await first.open("box");
  for (const token of oldTokens) {
    for (const relay of [first, second]) assert.equal((await relay.outcome("box", token)).code, "revoked");
  }
  renewing.socket.send(JSON.stringify({ renew: { token: oldTokens[0] } }));
  assert.equal((await renewing.closed()).code, "revoked");
  assert.equal((await first.outcome("box", await first.token({ target: "box" }))).code, "accepted");
  assert.match((await first.cli("doctor", "box")).stdout, /ok +first call/);
});

test("previews end with their target, and their links do not open a later one", async (t) => {
  const port = await freePort();
  const settings = { preview_url: `http://*.localhost:${port}` };
  const [first, sshd, app] = await Promise.all([enrollingRelay(t, { settings }), machineFor(t), startApp(t)]);
  await enrollingRelay(t, { beside: first, settings: { ...settings, listen: `127.0.0.1:${port}` } });
  echoSockets(app);
  const visit = async () => {
    const connection = await connectTo(t, first, "box", { allow: [...ALL, "preview"] });
    return Visitor.open((await exposePort(connection, { port: app.port })).url);
  };
  await first.enrolWorking("box", sshd);
  const visitor = await visit();
  const closed = once(await visitor.socket(), "close");
  assert.equal((await visitor.fetch()).text, "hello");

  await first.admin("DELETE", "/targets/box");
  await closed;
  await waitFor(() => app.open() === 0, "the connections to the app to close");
  assert.equal((await visitor.fetch()).problem, "unknown_target");
  await first.enrolWorking("box", sshd);
  assert.equal((await visitor.fetch()).problem, "revoked");
  assert.equal((await (await visit()).fetch()).text, "hello");
});

test("a fingerprint is the only key that is trusted, and a new one replaces it", async (t) => {
  const folder = tempDir("keys");
  const ecdsa = join(folder, "ecdsa");
  await output("ssh-keygen", ["-q", "-t", "ecdsa", "-N", "", "-f", ecdsa]);
  const ofEcdsa = (await output("ssh-keygen", ["-lf", ecdsa])).split(" ")[1];
  const wrong = await generateKey(join(folder, "wrong"));
  const [relay, sshd] = await Promise.all([enrollingRelay(t), machineFor(t, { options: [`HostKey ${ecdsa}`] })]);
  const pin = (fingerprint) => relay.admin("PUT", "/targets/box", { ...sshd.machine, fingerprint });

  await relay.enrolWorking("box", sshd, { fingerprint: ofEcdsa });
  assert.equal((await relay.outcome("box")).code, "accepted");
  await pin(wrong);
  const { code, message } = await relay.outcome("box");
  assert.equal(code, "host_key_changed");
  assert.ok(message.includes(wrong) && message.includes(sshd.fingerprint), message);
  const connection = await connectTo(t, relay, "box");
  await assert.rejects(acceptHostKey(connection, [`pi-env-box ${sshd.hostPublicKey}`]), { code: "host_key_invalid" });
  assert.equal(sshd.logins(), 1);

  await pin(sshd.fingerprint);
  assert.equal((await relay.outcome("box")).code, "accepted");
  await pin(undefined);
  assert.equal((await relay.outcome("box")).code, "accepted");
  await forgetHostKey(connection);
  assert.equal((await relay.outcome("box")).code, "host_key_unknown");
});

test("ssh gets the address, and none of the relay user's config, keys or agent", async (t) => {
  const [folder, sshd] = [tempDir("agent"), await machineFor(t)];
  const env = { SSH_AUTH_SOCK: join(folder, "socket"), PATH: `${folder}:${process.env.PATH}` };
  const agent = start("ssh-agent", ["-D", "-a", env.SSH_AUTH_SOCK]);
  t.after(() => agent.stop());
  await agent.waitForOutput(/SSH_AUTH_SOCK/);
  await output("ssh-add", [sshd.identityFile], { env });
  // Records the settings that ssh arrives at for each connection.
  const script = `case " $* " in *" -T "*) ${which("ssh")} -G "$@" >${folder}/settings;; esac\nexec ${which("ssh")} "$@"`;
  writeFileSync(join(folder, "ssh"), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  const own = { ...sshd.machine, ssh_config: join(folder, "empty") };
  writeFileSync(own.ssh_config, "");
  const relay = await enrollingRelay(t, { env, targets: { own } });
  await relay.trust("own", sshd.fingerprint);
  assert.equal((await relay.outcome("own")).code, "accepted");

  await relay.enrol("box", { ...sshd.machine, host: "localhost", fingerprint: sshd.fingerprint });
  assert.equal((await relay.outcome("box")).code, "login_failed");
  const settings = readFileSync(join(folder, "settings"), "utf8");
  const values = (name) => [...settings.matchAll(new RegExp(`^${name} (.*)`, "gm"))].map((match) => match[1]);
  assert.deepEqual(values("host"), ["127.0.0.1"]);
  assert.deepEqual(values("identityfile"), [privateKeys(relay)[0], "none"]);
  assert.deepEqual([values("identityagent"), values("preferredauthentications")], [["none"], ["publickey"]]);
  const [config] = filesWith(relay, "IdentityAgent none");
  assert.doesNotMatch(readFileSync(config, "utf8"), /Include/);
});

test("the address is checked at every dial, and each allowed one is tried", async (t) => {
  // The relay gets a hosts file of its own and no name server, so that `localhost` can be moved around loopback.
  const folder = tempDir("names");
  const point = (...addresses) =>
    writeFileSync(join(folder, "hosts"), addresses.map((address) => `${address} localhost\n`).join(""));
  const files = {
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
    "host.conf": "multi on\n",
    hosts: "",
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  const mounts = Object.keys(files).map((name) => `mount --bind ${folder}/${name} /etc/${name}`);
  const binary = join(folder, "relay");
  const script = `exec unshare -rm sh -c '${mounts.join(" && ")} && exec ${RELAY} "$@"' relay "$@"`;
  writeFileSync(binary, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  const enrolment = { private_networks: ["127.0.0.2/31"] };
  const relay = await enrollingRelay(t, { binary, settings: { enrolment, keep_login: "0s" } });

  const sshd = await machineFor(t, { options: ["ListenAddress 127.0.0.3"] });
  const dialled = { "127.0.0.2": 0, "127.0.0.4": 0 };
  for (const address in dialled) {
    const server = createServer((socket) => {
      dialled[address]++;
      socket.destroy();
    });
    await once(server.listen(sshd.port, address), "listening");
    t.after(() => server.close());
  }
  const unresolved = await relay.admin("PUT", "/targets/box", { ...sshd.machine, host: "localhost" });
  assert.deepEqual([unresolved.status, unresolved.body.code], [422, "host_unreachable"]);
  point("127.0.0.3");
  await relay.enrolWorking("box", sshd, { host: "localhost" });

  point("127.0.0.4");
  const connection = await connectTo(t, relay, "box");
  await assert.rejects(scanHostKey(connection), { code: "address_refused" });
  point("127.0.0.4", "127.0.0.2", "127.0.0.3");
  assert.equal((await relay.outcome("box")).code, "accepted");
  assert.ok(dialled["127.0.0.2"] >= 2, "the scan and the login each try the first allowed address");

  point("127.0.0.4");
  await reload(relay);
  const { code, message } = await relay.outcome("box");
  assert.equal(code, "address_refused");
  assert.doesNotMatch(message, /127\.0\.0\.4/);
  assert.equal((await relay.admin("POST", "/targets/box/check")).body.steps.at(-1).step, "route");
  assert.equal(dialled["127.0.0.4"], 0);
});

test("a target that is deleted while it hangs ends its login and its check, and others go on", async (t) => {
  const [relay, sshd] = await Promise.all([enrollingRelay(t), machineFor(t)]);
  const sockets = new Set();
  const silent = createServer((socket) => sockets.add(socket.resume().on("close", () => sockets.delete(socket))));
  await once(silent.listen(0, "127.0.0.1"), "listening");
  t.after(() => silent.close());
  await relay.enrol("silent", { ...sshd.machine, port: silent.address().port, fingerprint: sshd.fingerprint });
  const [opening, checking] = [relay.outcome("silent"), relay.admin("POST", "/targets/silent/check")];
  await waitFor(() => sockets.size === 2);
  await relay.admin("DELETE", "/targets/silent");
  assert.deepEqual([(await opening).code, (await checking).body.code], ["unknown_target", "unknown_target"]);
  await waitFor(() => sockets.size === 0);

  await relay.enrolWorking("box", sshd);
  const env = new RemoteExecutionEnv({ connection: await connectTo(t, relay, "box"), id: "box", cwd: "~" });
  assert.equal(getOrThrow(await env.exec("true", {}, context)).exitCode, 0);
});

test("a reload without [enrolment] ends the enrolled targets' sessions, and deletes nothing", async (t) => {
  const [relay, sshd] = await Promise.all([enrollingRelay(t), machineFor(t)]);
  await relay.enrolWorking("box", sshd);
  const [link, config] = [await relay.open("box"), readFileSync(relay.config, "utf8")];
  await reload(relay);
  assert.ok(await link.works());
  await reload(relay, (text) => text.replace(/\[enrolment\]\n.*/, ""));
  assert.equal((await link.closed()).code, "unknown_target");
  await reload(relay, () => config);
  assert.equal((await relay.outcome("box")).code, "accepted");
});
