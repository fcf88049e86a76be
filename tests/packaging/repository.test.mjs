// What a release takes from the repository besides the code.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { output, RELAY, ROOT } from "../support/index.mjs";
import { sourceFiles } from "./markdown.mjs";
import { MANIFEST } from "./project.mjs";

test("actionlint passes the workflows", () => output("actionlint", [], { cwd: ROOT }));

test("the relay and the npm package have one version", async () => {
  assert.equal((await output(RELAY, ["--version"])).split(/\s/)[1], MANIFEST.version);
});

test("no lock file ties an installation to the mirror that it was made with", async () => {
  const locks = await sourceFiles("*package-lock.json", "*Cargo.lock");
  assert.ok(locks.length >= 2);
  for (const lock of locks) {
    const sources = readFileSync(join(ROOT, lock), "utf8").match(/^\s*("resolved":|source =).*/gm) ?? [];
    const mirrors = sources.filter((line) => !line.includes("github.com/rust-lang/crates.io-index"));
    assert.deepEqual(mirrors, [], lock);
  }
});
