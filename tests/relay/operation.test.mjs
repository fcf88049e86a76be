import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { isAlive, tempDir, waitFor } from "../support/index.mjs";
import { Link, refusal } from "./link.mjs";
import { get, makeCertificate, mint, relayFor, reload } from "./support.mjs";

test("TLS serves from files, and a new certificate is taken on SIGHUP with no session lost", async (t) => {
  const folder = tempDir("tls");
  const first = await makeCertificate(folder, "first");
  const relay = await relayFor(t, { settings: { tls: first.files } });
  const served = async (ca) => (await get(`${relay.httpUrl}/healthz`, { ca })).certificate.subject.CN;
  const socketOptions = { ca: first.ca, origin: relay.httpUrl };
  const link = await Link.open(relay.url, await mint(relay), { socketOptions });
  assert.equal(await served(first.ca), "first");
  await assert.rejects(get(`http://127.0.0.1:${relay.port}/healthz`));

  const second = await makeCertificate(folder, "second");
  assert.match(await reload(relay), /^config reloaded/);
  assert.equal(await served(second.ca), "second");
  writeFileSync(second.files.key, "half written");
  assert.match(await reload(relay), /not reloaded.*tls\.key/);
  assert.equal(await served(second.ca), "second");
  const id = link.exec("seq 300000");
  await link.reply(id);
  assert.match(link.output(id), /\n300000\n$/);
});

test("SIGHUP applies a config whole or not at all, and a removed target's sessions end", async (t) => {
  const relay = await relayFor(t);
  const token = await mint(relay, { target: "added" });
  const outcome = async () => (await refusal(relay.url, token, { target: "added" })).code;
  const TARGET = "[targets.added]\nlocal = true\n";

  assert.match(await reload(relay, `${TARGET}lokal = 1\n`), /not reloaded.*relay\.toml:\d+: targets\.added\.lokal/);
  const moved = (text) => text.replace("lokal = 1", "").replace(/^listen = .*/, 'listen = "127.0.0.1:9"');
  assert.match(await reload(relay, moved), /not reloaded: only a restart.*listen/);
  assert.equal(await outcome(), "unknown_target");
  await reload(relay, (text) => text.replace(':9"', ':0"'));
  const link = await Link.open(relay.url, token, { target: "added" });
  const other = await Link.open(relay.url, await mint(relay));
  await reload(relay, (text) => `ide = false\n${text.replace(TARGET, "")}`);
  assert.equal(await outcome(), "unknown_target");
  assert.equal((await get(relay.httpUrl)).text, "not found\n");
  assert.match((await link.closed()).message, /"added" was removed/);
  assert.equal((await link.dial()).closed.code, "unknown_target");
  assert.ok((await other.dial()).opened && (await other.works()));
});

test("SIGTERM lets calls in flight finish, even across a cut, and takes no new session", async (t) => {
  const relay = await relayFor(t, { settings: { drain: "10m" } });
  const token = await mint(relay);
  const [idle, busy] = await Promise.all([1, 2].map(() => Link.open(relay.url, token)));
  const gate = join(relay.dir, "gate");
  const id = busy.exec(`echo waiting; until [ -e ${gate} ]; do sleep .05; done; echo done`);
  await busy.sees(id, /waiting/);
  relay.signal("SIGTERM");
  assert.equal((await idle.closed()).code, "lost");
  assert.equal((await get(`${relay.httpUrl}/healthz`)).status, 503);
  assert.equal((await refusal(relay.url, token)).code, "draining");
  busy.cut();
  await busy.dial();
  writeFileSync(gate, "");
  assert.equal((await busy.closed()).code, "lost");
  assert.deepEqual([busy.output(id), (await busy.reply(id)).json], ["waiting\ndone\n", { exitCode: 0 }]);
  assert.deepEqual(await relay.process.exited, { code: 0, signal: null });
});

for (const [how, drain, signals] of [
  ["at the end of the drain", "200ms", ["SIGTERM"]],
  ["on a second SIGTERM", "10m", ["SIGTERM", "SIGTERM"]],
  ["on SIGINT", "10m", ["SIGINT"]],
]) {
  test(`a command that goes on is ended ${how}`, async (t) => {
    const relay = await relayFor(t, { settings: { drain } });
    const link = await Link.open(relay.url, await mint(relay));
    const [, pid] = await link.sees(link.exec("echo $$; exec sleep 600"), /(\d+)\n/);
    for (const signal of signals) {
      relay.signal(signal);
      await relay.process.waitForOutput(/draining|stopped/, "stderr");
    }
    assert.match((await link.closed()).message, /shut down/);
    assert.deepEqual(await relay.process.exited, { code: 0, signal: null });
    await waitFor(() => !isAlive(pid));
  });
}

for (const format of ["json", "text"]) {
  test(`the ${format} log has an audit line for each session, and no secret, content or forged line`, async (t) => {
    const relay = await relayFor(t, { settings: { log_format: format } });
    const subject = 'me"\nINFO forged \u001b[2J';
    const token = await mint(relay, { sub: subject, allow: ["read", "exec"] });
    const socketOptions = { headers: { "x-forwarded-for": "junk, 192.0.2.7" } };
    const link = await Link.open(relay.url, token, { socketOptions });
    await link.reply(link.exec("echo MARKER; echo MARKER >&2"));
    await link.call({ op: "write", path: "/MARKER" }, "MARKER");
    await link.dial();
    await link.close();
    await refusal(relay.url, "MARKER", { target: "MARKER" });
    await relay.process.waitForOutput(/unauthorized.*\n/, "stderr");
    await relay.process.waitForOutput(/session ended.*\n/, "stderr");

    for (const secret of [token, link.session, "MARKER", "\nINFO forged", "\u001b"]) {
      assert.ok(!(relay.log() + relay.process.stdout).includes(secret), secret);
    }
    assert.match(relay.log(), /session started.*192\.0\.2\.7/);
    if (format === "text") return assert.match(relay.log(), /session ended.* grants=read,exec .* end="closed"/);
    const lines = relay.log().trim().split("\n");
    const audit = lines.map((line) => JSON.parse(line)).find((line) => line.message === "session ended");
    const { timestamp, started, duration_ms, bytes_in, bytes_out, ...rest } = audit;
    assert.ok(new Date(started) <= new Date(timestamp) && duration_ms > 0 && bytes_in > 100 && bytes_out > 100);
    assert.deepEqual(rest, {
      ...{ level: "INFO", message: "session ended", session: 1, subject, target: "local", grants: "read,exec" },
      ...{ requests: 2, denied: 1, resumes: 1, end: "closed" },
    });
  });
}
