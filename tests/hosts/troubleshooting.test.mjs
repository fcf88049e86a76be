// docs/troubleshooting.md has a row for each code that the source raises, and for no other.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT } from "../support/index.mjs";

const read = (path) => readFileSync(join(ROOT, path), "utf8");
const all = (text, pattern) => [...text.matchAll(pattern)].map((match) => match[1]);

/** The constants of a Rust file's `code` module. */
const constants = (path) => all(read(path).match(/^pub mod code \{.*?^\}/ms)[0], /const \w+: &str = "(\w+)"/g);

/** The page speaks of system errors as a whole. */
const isOurs = (code) => !/^E[A-Z]+$/.test(code);

test("the troubleshooting page lists exactly the codes in the source", () => {
  const scripts = readdirSync(join(ROOT, "client-wasm/js")).filter((name) => name.endsWith(".ts"));
  const raised = [
    ...all(read("relay/host/src/diagnosis.rs"), /= "(\w+)" at /g),
    ...["relay/session/src/refusal.rs", "relay/link/src/control.rs"].flatMap(constants),
    ...["client-wasm/core/src/failure.rs", "daemon/protocol/src/error.rs"].flatMap(constants),
    ...scripts.flatMap((name) => all(read(`client-wasm/js/${name}`), /\bcode: "(\w+)",\s+message\b/g)),
  ];
  const listed = all(read("docs/troubleshooting.md"), /^\| (`.*?) \|/gm).flatMap((cell) => all(cell, /`(\w+)`/g));
  const only = (these, others) => these.filter((code) => isOurs(code) && !others.includes(code));
  assert.deepEqual(only(raised, listed), [], "these codes need a row on the page");
  assert.deepEqual(only(listed, raised), [], "the source no longer raises these codes");
});
