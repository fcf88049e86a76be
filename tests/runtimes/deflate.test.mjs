// The client's deflate against zlib, and against data that a broken relay could send.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";
import { deflateRawSync, inflateRawSync } from "node:zlib";
import { deflate, inflate } from "../../client-wasm/js/deflate.ts";

const LIMIT = 256 * 1024;
const SAMPLES = [Buffer.alloc(LIMIT), randomBytes(LIMIT), Buffer.from("line of text\n".repeat(5000)), Buffer.from("a")];

test("each side reads what the other writes, up to the limit", () => {
  for (const data of SAMPLES) {
    for (const level of [1, 6]) {
      assert.ok(data.equals(inflateRawSync(deflate(data, level))));
      assert.ok(data.equals(inflate(deflateRawSync(data, { level }), LIMIT)));
    }
  }
});

test("too much data, cut data and corrupt data are refused", () => {
  for (const data of [Buffer.alloc(LIMIT + 1), randomBytes(LIMIT + 1), Buffer.alloc(64 << 20)]) {
    assert.equal(inflate(deflateRawSync(data), LIMIT), undefined);
  }
  assert.equal(inflate(deflateRawSync(Buffer.alloc(1001)), 1000), undefined);
  for (const data of SAMPLES.slice(0, 3)) assert.equal(inflate(deflateRawSync(data).subarray(0, -3), LIMIT), undefined);
  assert.equal(inflate(Uint8Array.of(0xff, 0xff), LIMIT), undefined);
});
