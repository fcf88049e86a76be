// What a release takes from the repository besides the code.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { output, RELAY, ROOT } from "../support/index.mjs";
import { sourceFiles } from "./markdown.mjs";
import { MANIFEST } from "./project.mjs";

test("actionlint passes the workflows", () => output("actionlint", [], { cwd: ROOT }));

const read = (path) => readFileSync(join(ROOT, path), "utf8");

/** The first major version of each action that runs on Node 24. GitHub is removing Node 20 from its runners. */
const OLDEST_SUPPORTED = {
  "actions/checkout": 5,
  "actions/download-artifact": 7,
  "actions/setup-node": 5,
  "actions/upload-artifact": 6,
  "mamba-org/setup-micromamba": 3,
  "Vampire/setup-wsl": 7,
};

test("the workflows use no runner or action that is being retired", async () => {
  const text = (await sourceFiles(".github/workflows/*")).map(read).join("");
  assert.doesNotMatch(text, /\b(ubuntu-22\.04|macos-1[34]|windows-2019)/);
  const actions = [...text.matchAll(/uses: (\S+)@v(\d+)/g)];
  assert.ok(actions.length > 0);
  for (const [use, name, major] of actions) assert.ok(Number(major) >= OLDEST_SUPPORTED[name], use);
});

test("the range of each of Pi's packages is the version that the tests run", () => {
  const peers = Object.entries(MANIFEST.peerDependencies).filter(([name]) => name.startsWith("@earendil-works/"));
  assert.ok(peers.length > 0);
  for (const [name, range] of peers) assert.equal(range, JSON.parse(read(`node_modules/${name}/package.json`)).version);
});

test("systemd and Docker are told to wait longer than a drain takes", () => {
  const seconds = (path, pattern) => Number(read(path).match(pattern)?.[1]);
  const drain = seconds("relay/src/config/file.rs", /drain: Duration::from_secs\((\d+)\)/);
  assert.equal(seconds("docs/config.md", /`drain` \| `"(\d+)s"`/), drain);
  assert.doesNotMatch(read("deploy/relay.toml"), /^drain/m);
  assert.ok(seconds("deploy/pi-env-relay.service", /^TimeoutStopSec=(\d+)$/m) > drain);
  assert.ok(seconds("docs/packaging.md", /^docker run .*--stop-timeout (\d+)/m) > drain);
  assert.ok(seconds("Dockerfile", /--stop-timeout (\d+)/) > drain);
});

test("the relay and the npm package have one version", async () => {
  assert.equal((await output(RELAY, ["--version"])).split(/\s/)[1], MANIFEST.version);
});

test("no lock file ties an installation to the mirror that it was made with", async () => {
  const locks = await sourceFiles("*package-lock.json", "*Cargo.lock");
  assert.ok(locks.length >= 2);
  for (const lock of locks) {
    const sources = read(lock).match(/^\s*("resolved":|source =).*/gm) ?? [];
    const mirrors = sources.filter((line) => !line.includes("github.com/rust-lang/crates.io-index"));
    assert.deepEqual(mirrors, [], lock);
  }
});
