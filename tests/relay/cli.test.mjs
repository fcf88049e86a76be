import assert from "node:assert/strict";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { createRelay, isAlive, output, RELAY, ROOT, run, start, tempDir, waitFor } from "../support/index.mjs";
import { Link, refusal } from "./link.mjs";
import { get, relayFor } from "./support.mjs";

const SNAPSHOT = join(import.meta.dirname, "fixtures/cli.txt");

test("commands and flags are as in the snapshot (UPDATE_SNAPSHOTS=1 rewrites it), each with an example", async () => {
  const overview = await output(RELAY, ["--help"]);
  const commands = [...overview.match(/Commands:\n((?: .*\n)+)/)[1].matchAll(/^ {2}(\w+)/gm)].map(([, name]) => name);
  let surface = "";
  for (const command of commands.filter((name) => name !== "help")) {
    const help = await output(RELAY, [command, "--help"]);
    assert.match(help, new RegExp(`Examples?:\\n.*pi-env-relay ${command}`));
    const lines = help.match(/^Usage: .*|^ +(-\w, )?--[\w-]+( <\S+>)?|\[default: [^\]]*]/gm);
    surface += `${lines.map((line) => line.trim()).join("\n  ")}\n`;
  }
  if (process.env.UPDATE_SNAPSHOTS) writeFileSync(SNAPSHOT, surface);
  assert.equal(surface, readFileSync(SNAPSHOT, "utf8"));
});

test("--version is the package's, and completions are scripts that know the flags", async () => {
  const { version } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
  assert.equal(await output(RELAY, ["--version"]), `pi-env-relay ${version}\n`);
  for (const shell of ["bash", "zsh", "fish"]) assert.match(await output(RELAY, ["completions", shell]), /fingerprint/);
  await output("bash", ["-n"], { input: await output(RELAY, ["completions", "bash"]) });
});

test("token prints a token and nothing else, and each kind of failure has its exit code", async (t) => {
  const relay = await createRelay();
  t.after(() => relay.stop());
  const token = (target, allow, ttl) => relay.cli("token", "--target", target, "--allow", allow, "--ttl", ttl);
  const { stdout, stderr } = await token("local", "read,write", "2 days");
  assert.match(stdout, /^[\w-]+\.[\w-]+\.[\w-]+\n$/);
  assert.equal(stderr, "");
  for (const [outcome, code, cause] of [
    [await token("local", "reed", "1h"), 2, /read, write, exec, trust/],
    [await token("local", "read", "60"), 2, /a number and its unit/],
    [await token("locale", "read", "1h"), 1, /no target "locale".*"local"/],
    [await run(RELAY, ["serve", "--config", join(relay.dir, "none.toml")]), 78, /cannot read the config.*none\.toml/],
    [await run(RELAY, ["serve", "--config", relay.dir]), 78, /cannot read the config/],
    [await run(RELAY, []), 2, /Usage/],
  ]) {
    assert.deepEqual([outcome.code, outcome.stdout], [code, ""]);
    assert.match(outcome.stderr, cause);
  }
});

test("a port that is taken is named, with the setting to change", async (t) => {
  const first = await relayFor(t);
  const second = await createRelay({ settings: { listen: `127.0.0.1:${first.port}` } });
  t.after(() => second.stop());
  const { code, stderr } = await second.cli("serve");
  assert.equal(code, 1);
  assert.match(stderr, new RegExp(`cannot listen on 127.0.0.1:${first.port}.*\`listen\``));
});

test("up prints a link whose token lasts as long as the process, and stores nothing", async (t) => {
  const [home, cwd] = [tempDir("home"), join(tempDir("up"), "a b&c#d+é")];
  mkdirSync(cwd);
  async function up() {
    const relay = start(RELAY, ["up", "--port", "0"], { cwd, env: { HOME: home, XDG_STATE_HOME: "" } });
    t.after(() => relay.stop());
    const link = new URL((await relay.waitForOutput(/^(http:\S+)\n$/))[1]);
    return { relay, link, url: `ws://${link.host}`, ...Object.fromEntries(new URLSearchParams(link.hash.slice(1))) };
  }
  const [first, second] = await Promise.all([up(), up()]);
  assert.deepEqual([first.link.hostname, first.link.search, first.target, first.cwd], ["127.0.0.1", "", "local", cwd]);
  assert.ok(!(await get(first.link.origin)).text.includes(first.token));
  assert.equal((await refusal(second.url, first.token)).code, "unauthorized");

  const session = await Link.open(first.url, first.token);
  const [, pid] = await session.sees(session.exec("echo $$; exec sleep 600"), /(\d+)\n/);
  first.relay.signal("SIGHUP");
  assert.deepEqual(await first.relay.exited, { code: 0, signal: null });
  await waitFor(() => !isAlive(pid));
  assert.deepEqual(readdirSync(home), []);
});
