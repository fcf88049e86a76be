// The awkward names, contents and numbers that sequences are drawn from.
import { Random } from "./random.mjs";

const KIB = 1024;

export const PLAIN_NAMES = ["a", "b", "c.txt", "d"];
export const ODD_NAMES = [
  ...[" ", "two words", "-rf", "$(touch x)", "<img src=x>", "new\nline", "tab\t", "back\\slash", "q\"uo'te", "*"],
  ...[".hidden", "...", "dot.", "~x", "%41", "C:", "a#b?c", "B", "\x7f", "\ufeffbom"],
  // Composed and not; an order that differs between UTF-8 and UTF-16; what a lone surrogate becomes.
  ...["\u00e9", "e\u0301", "😀", "\uff5e", "\ufffd", "\ufffd", "a\ufffd"],
  ...["n".repeat(255), "€".repeat(85)],
];
/** No file can have these. */
export const IMPOSSIBLE_NAMES = ["\ud83d", "x\udc00", "nul\0", "n".repeat(256), "€".repeat(86), "n".repeat(5000)];

export const BAD_NUMBERS = [-1, -0, 0.5, 1.5, Number.NaN, Infinity, -Infinity, 2 ** 53, 1e300];

/** Where the client, the link or the daemon cuts content into pieces, or changes its way of sending it. */
const BOUNDARIES = [8, 8, 16, 32, 50, 64, 64, 64, 128, 128, 256, 512, 1024].map((size) => size * KIB);

export function drawSize(random, boundaryPercent) {
  if (random.percent(boundaryPercent)) return random.pick(BOUNDARIES) + random.below(7) - 3;
  return random.pick([0, 1, 2, 3, 4, random.below(40), random.below(40), random.below(400), random.below(3000)]);
}

const hex = (...codes) => codes.map((code) => Buffer.from(code, "hex"));
const utf8 = (...texts) => texts.map((text) => Buffer.from(text));
const PIECES = {
  lines: utf8("alpha\n", "beta gamma\n", "\n", "delta ", "needle\n"),
  mixed: utf8("alpha\r\n", "\n", "\r", "€", "😀", "é", "\ufeff", "\0", "needle", "\u2028"),
  oneLine: utf8("€", "😀", "x"),
  invalid: [...utf8("\n", "a", "€"), ...hex("ff", "c0af", "e282", "f09f98", "eda080", "f4908080", "80", "efbb")],
  binary: Array.from({ length: 256 }, (_, byte) => Buffer.of(byte)),
};
const HEADS = { none: "", bom: "efbbbf", twoBoms: "efbbbfefbbbf", halfBom: "efbb", utf16: "fffe" };
const POOL_BYTES = 1100 * KIB;
const pools = {};

/** A short description, which `contentOf` turns into bytes. */
export function drawContent(random, boundaryPercent = 6) {
  return {
    kind: random.pick(Object.keys(PIECES)),
    head: random.percent(30) ? random.pick(Object.keys(HEADS)) : "none",
    from: random.below(50_000),
    size: drawSize(random, boundaryPercent),
  };
}

export function contentOf({ kind, head, from, size }) {
  pools[kind] ??= pool(PIECES[kind]);
  return Buffer.concat([Buffer.from(HEADS[head], "hex"), pools[kind].subarray(from, from + size)], size);
}

function pool(pieces) {
  const [random, bytes] = [new Random(0), Buffer.alloc(POOL_BYTES)];
  for (let filled = 0; filled < POOL_BYTES; ) filled += random.pick(pieces).copy(bytes, filled);
  return bytes;
}
