// Seeded random terminal output: everything that xterm.js acts on, some that it ignores, and some that is malformed.
import { knownDifference } from "./known-differences.mjs";
import { Viewer } from "./xterm.mjs";

const [ESC, CSI, OSC, DCS, ST] = ["\x1b", "\x1b[", "\x1b]", "\x1bP", "\x1b\\"];
const PRIVATE_MODES = [
  1, 2, 3, 5, 6, 7, 7, 8, 9, 12, 25, 45, 47, 66, 67, 1000, 1002, 1003, 1004, 1005, 1006, 1015, 1016, 1047, 1048, 1049,
  1049, 2004, 2026, 7727,
];
const WIDE = [..."日本語한글Ａ😀🚀𠀀"];
const NARROW = [..."éßЖ→│█𝐀\u00a0\u00ad"];
const MARKS = [..."\u0301\u0308\u200d\ufe0f\u{e0100}"];

export class Random {
  #state;

  constructor(seed) {
    this.#state = Math.imul(seed, 0x9e3779b1) || 1;
  }

  /** A whole number from 0 up to, but not including, `limit`. */
  below(limit) {
    this.#state ^= this.#state << 13;
    this.#state ^= this.#state >>> 17;
    this.#state ^= this.#state << 5;
    return Math.floor(((this.#state >>> 0) / 2 ** 32) * limit);
  }

  pick(choices) {
    return choices[this.below(choices.length)];
  }

  /** One to `most` results of `make`, joined. */
  several(most, make, separator = "") {
    return Array.from({ length: 1 + this.below(most) }, make).join(separator);
  }

  /** Mostly small, so that text often meets the edges. */
  size() {
    if (this.below(6) === 0) return { cols: 40 + this.below(60), rows: 10 + this.below(20) };
    return { cols: 2 + this.below(22), rows: 1 + this.below(9) };
  }
}

/** Each kind of output with its weight. */
function grammar(random, { cols, rows }) {
  const { below, pick, several } = Object.fromEntries(
    ["below", "pick", "several"].map((name) => [name, random[name].bind(random)]),
  );
  const ascii = () => String.fromCharCode(32 + below(95));
  const character = () => pick([ascii(), ascii(), pick(NARROW), pick(WIDE)]) + (below(8) ? "" : pick(MARKS));
  const count = () => pick(["", 0, 1, 1, 2, 3, below(rows + 2), below(cols + 2), 300]);
  const byte = () => below(256);
  const colour = () =>
    pick([38, 48, 58]) +
    pick([`;5;${byte()}`, `:5:${byte()}`, `;2;${byte()};${byte()};${byte()}`, `:2::${byte()}:${byte()}:${byte()}`]);
  const plainCode = () => pick([below(10), 21 + below(9), 30 + below(8), 40 + below(8), 90 + below(18)]);
  const sgr = () => pick([plainCode(), plainCode(), colour(), `4:${below(7)}`, pick(["", 0, 39, 49, 53, 55, 59])]);
  const rgb = () => pick(["#123", "#a1B2c3", "#123456789", "rgb:f/8/0", "rgb:123/456/789", "rgb:1/22/3", "red"]);
  const end = () => pick(["\x07", ST, "\u009c"]);
  const letter = (letters) => pick([...letters]);
  const query = () =>
    pick([
      CSI + pick(["c", "0c", "1c", ">c", "5n", "6n", "6n", "?6n", "?15n", "18t", "14t", "22t", "23t"]),
      `${CSI}${pick([`?${pick(PRIVATE_MODES)}`, pick([2, 4, 12, 20, 99])])}$p`,
      `${DCS}$q${pick(["m", "r", '"q', '"p', " q", "x"])}${ST}`,
    ]);
  return [
    [14, () => several(pick([3, cols, 3 * cols]), ascii)],
    [8, () => several(pick([2, cols]), character)],
    [1, () => pick(MARKS)],
    [8, () => pick(["\r\n", "\r\n", "\n", "\r"])],
    [4, () => several(3, () => letter("\b\b\t\v\f\0\x07\x7f\x18\ufeff"))],
    [0.03, () => several(1500, (_, line) => `${line}${several(cols + 2, ascii)}\r\n`)],
    [8, () => `${CSI}${several(4, sgr, ";")}m`],
    [2, () => `${CSI}m`],
    [5, () => `${CSI}${count()};${count()}${letter("Hf")}`],
    [6, () => CSI + count() + letter("ABCDEFG`adeIZ")],
    [4, () => CSI + pick(["", "", "?"]) + pick(["", 0, 1, 2, 3]) + letter("JKK")],
    [5, () => CSI + count() + pick([..."@PXLMST", " @", " A", "'}", "'~"])],
    [1, () => `${character()}${CSI}${count()}b`],
    [0.5, () => `${CSI}${count()}b`],
    [2, () => `${CSI}${pick(["", `${count()};${count()}`])}r`],
    [3, () => pick([`${ESC}7`, `${ESC}8`, `${CSI}s`, `${CSI}u`])],
    [3, () => pick([ESC + letter("DEHMM=>"), letter("\u0084\u0085\u0088")])],
    [1, () => `${CSI}${pick(["", 0, 0, 3])}g`],
    [6, () => `${CSI}?${several(2, () => pick(PRIVATE_MODES), ";")}${letter("hl")}`],
    [2, () => CSI + pick([4, 4, 20, 12]) + letter("hll")],
    [2, () => ESC + letter("((()*+-./") + letter("000BBBBA4C5RQKYE6ZH7=x")],
    [1, () => pick(["\x0e", "\x0f", "\x0f", ESC + letter("no|}~"), `${ESC}%G`])],
    [1, () => `${CSI}${below(7)} q`],
    [1, () => `${CSI}${below(4)}"q`],
    [0.5, () => pick([`${CSI}!p`, `${CSI}!p`, `${ESC}c`, `${ESC}#8`])],
    [1, () => `${OSC}${below(3)};${several(5, character)}${end()}`],
    [1, () => `${OSC}8;${pick([";", ";", `;https://example.com/${below(3)}`, "id=a;file:///a;b"])}${end()}`],
    [1, () => OSC + pick([`4;${below(4)};${rgb()};300;#fff`, `${10 + below(3)};${rgb()};${rgb()}`]) + end()],
    [0.5, () => OSC + pick(["104", `104;${below(4)};1`, 110 + below(3), "7;file:///", "133;A"]) + end()],
    // Viewers do not get the query, so the NUL keeps a combining mark after it from joining the text before it.
    [3, () => `${query()}\0`],
    [0.5, () => ESC + letter("PX^_") + several(6, ascii) + ST],
    [0.5, () => `${pick([`${CSI}2\n;`, "\u009b", `${CSI}1\x7f`, `${CSI}1${CSI}`, `${OSC}2;cut${CSI}`])}2H`],
    [1, () => Buffer.concat([malformed(random), Buffer.from("\x18")])],
  ];
}

/** Fragments of sequences and of UTF-8 in any order. */
function malformed(random) {
  const fragments = [ESC, ESC, CSI, CSI, OSC, DCS, ST, ...'0123;;:?>$ !"mHJqpz\n\x07\x1a\u009b\u009c\u009dé日'];
  const invalid = [[0x80], [0xff], [0xe6, 0x97], [0xc0, 0x80], [0xed, 0xa0, 0x80]];
  const piece = () => Buffer.from(random.pick(random.below(8) ? fragments : invalid));
  return Buffer.concat(Array.from({ length: 1 + random.below(8) }, piece));
}

/** A resize, or the output of one rule of the grammar, which may be cut in two at any byte. */
function nextSteps(random, { cols, rows }, resizes) {
  if (resizes && random.below(30) === 0) {
    const other = random.size();
    const size = random.pick([other, { cols: other.cols, rows }, { cols, rows: other.rows }]);
    if (size.cols !== cols || size.rows !== rows) return [{ size }];
  }
  const rules = grammar(random, { cols, rows });
  let chosen = random.below(100 * rules.reduce((sum, [weight]) => sum + weight, 0)) / 100;
  const [, make] = rules.find(([weight]) => {
    chosen -= weight;
    return chosen < 0;
  });
  const output = Buffer.from(make());
  const cut = random.below(4) === 0 ? random.below(output.length) : 0;
  return [output.subarray(0, cut), output.subarray(cut)].flatMap((piece) =>
    piece.length > 0 ? { output: piece } : [],
  );
}

/**
 * Returns a size and the steps of `count` attempts, each `{output}` or `{size}`. Everything is tried on xterm.js first,
 * and left out if it leads to one of the known differences; `leftOut` counts that.
 */
export function randomSteps(random, count, { resizes = true } = {}) {
  const size = random.size();
  const steps = [];
  let [trial, leftOut] = [new Viewer(size), 0];
  for (let attempt = 0; attempt < count; attempt++) {
    const next = nextSteps(random, trial.xterm, resizes);
    if (!knownDifference(trial, next)) {
      steps.push(...next);
      continue;
    }
    leftOut++;
    trial = new Viewer(size);
    for (const step of steps) trial.apply(step);
  }
  return { size, steps, leftOut };
}
