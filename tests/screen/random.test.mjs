// Seeded random output goes to xterm.js and to the screen's crate, and the two are compared cell by cell.
// `SCREEN_SEEDS=600` runs more cases, and `SCREEN_FIRST_SEED` picks where they begin.
import assert from "node:assert/strict";
import { before, test } from "node:test";
import { buildDriver, drive } from "./driver.mjs";
import { Random, randomSteps } from "./random-output.mjs";
import { assertSameState, Viewer } from "./xterm.mjs";

const SEEDS = Number(process.env.SCREEN_SEEDS ?? 150);
const FIRST_SEED = Number(process.env.SCREEN_FIRST_SEED ?? 1);
const ATTEMPTS = 100;

before(buildDriver);

/** Returns how many attempts were left out as known differences. */
function compare(seed) {
  const random = new Random(seed);
  const { size, steps, leftOut } = randomSteps(random, ATTEMPTS);
  const joinAt = random.below(steps.length);
  const results = drive(size, [...steps.toSpliced(joinAt, 0, { replay: true }), { replay: true }]);
  const lastReplay = results.pop().shown;

  // `direct` is a terminal with no holder in between. `joiner` gets a replay on the way, and the output after it.
  const [direct, watcher, joiner] = [new Viewer(size), new Viewer(size), new Viewer(random.size())];
  for (const step of steps) direct.apply(step);
  for (const { shown, replay } of results) if (!replay) watcher.write(shown);
  for (const { shown } of results.slice(joinAt)) joiner.write(shown);
  assertSameState(watcher, direct, `seed ${seed}: the viewer that watched throughout`);
  assertSameState(joiner, direct, `seed ${seed}: the viewer that joined before step ${joinAt}`);

  // A fresh screen must also replace all that a viewer had.
  const late = new Viewer(size);
  for (const { shown } of results.slice(0, joinAt)) late.write(shown);
  late.write(lastReplay);
  assertSameState(late, direct, `seed ${seed}: the viewer that skipped the backlog`);

  assert.equal(results.map(({ answers }) => answers).join(""), direct.answers, `seed ${seed}: the answers`);
  for (const viewer of [watcher, joiner, late]) assert.equal(viewer.answers, "", `seed ${seed}: a viewer`);
  return leftOut;
}

test("after random output and resizes, every viewer has what xterm.js alone would have", (t) => {
  let leftOut = 0;
  for (let seed = FIRST_SEED; seed < FIRST_SEED + SEEDS; seed++) leftOut += compare(seed);
  const share = leftOut / (SEEDS * ATTEMPTS);
  t.diagnostic(`${(100 * share).toFixed(1)}% of the generated steps were left out as known differences`);
  assert.ok(share < 0.1, "the known differences hide too much");
});
