// Whether enrolling and opening slow down with the number of enrolled targets, and how soon a deletion takes effect.
import { enrollingRelay, machineFor } from "../enrolment/support.mjs";

const [FEW, MANY] = [10, 10_000];
const AT_ONCE = 8;
const ROUNDS = 21;
const DELETIONS = 7;
const TARGET_GROWTH = 1.5;
const TARGET_END_MS = 1000;

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

async function timed(work) {
  const began = performance.now();
  const result = await work();
  return { ms: performance.now() - began, result };
}

async function fill(relay, count) {
  let next = 0;
  const worker = async () => {
    while (next < count) await relay.enrol(`filler-${next++}`);
  };
  await Promise.all(Array.from({ length: AT_ONCE }, worker));
}

/** The times of one enrolment, and of one session with a login of its own. */
async function round(relay, name) {
  const enrol = await timed(() => relay.enrol(name));
  const open = await timed(() => relay.open("box"));
  await open.result.close();
  // This keeps the number of targets as it was.
  await relay.admin("DELETE", `/targets/${name}`);
  return { enrol: enrol.ms, open: open.ms };
}

/** From sending a `DELETE` to one relay until a session on the other has ended. */
async function timeToEnd(first, second, sshd, name) {
  await first.enrolWorking(name, sshd);
  const link = await second.open(name);
  const [{ ms }] = await Promise.all([timed(() => link.closed()), first.admin("DELETE", `/targets/${name}`)]);
  return ms;
}

export default async function (report) {
  const options = { settings: { keep_login: "0s" } };
  const sshd = await machineFor();
  const relays = [await enrollingRelay(undefined, options), await enrollingRelay(undefined, options)];
  try {
    for (const [index, count] of [FEW, MANY].entries()) {
      await fill(relays[index], count - 1);
      await relays[index].enrolWorking("box", sshd);
      await (await relays[index].open("box")).close();
    }
    const [few, many] = [[], []];
    for (let turn = 0; turn < ROUNDS; turn++) {
      few.push(await round(relays[0], `new-${turn}`));
      many.push(await round(relays[1], `new-${turn}`));
    }
    for (const [key, job] of Object.entries({ enrol: "Enrolling a target", open: "Opening a session" })) {
      const [base, loaded] = [few, many].map((rounds) => median(rounds.map((times) => times[key])));
      report({ job: `${job}, with 10,000 enrolled`, value: loaded, unit: "ms" });
      const [value, target] = [loaded / base, `at most ${TARGET_GROWTH}`];
      report({ job: `${job}, with 10,000 against 10`, value, unit: "times", target, met: value <= TARGET_GROWTH });
    }

    relays.push(await enrollingRelay(undefined, { beside: relays[1] }));
    let value = 0;
    for (let turn = 0; turn < DELETIONS; turn++) {
      value = Math.max(value, await timeToEnd(relays[1], relays[2], sshd, `doomed-${turn}`));
    }
    const [job, target] = ["From DELETE to a session's end on another relay, at worst", `at most ${TARGET_END_MS}`];
    report({ job, value, unit: "ms", target, met: value <= TARGET_END_MS });
  } finally {
    for (const relay of relays.toReversed()) await relay.stop();
    await sshd.stop();
  }
}
