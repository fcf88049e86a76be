// Compares the two sides in a process of its own, which becomes the user and takes the variables of the daemon.
// Prints one JSON line for each divergence, and a last one with the counts.
import { inspect, isDeepStrictEqual } from "node:util";
import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
import { getOrThrow } from "@earendil-works/pi-durable/env";
import { NodeExecutionEnv } from "@earendil-works/pi-durable/env/node";
import { connect, RemoteExecutionEnv } from "pi-env-web";
import { play } from "./player.mjs";
import { Sandbox } from "./sandbox.mjs";
import { drawSequence } from "./sequence.mjs";

const MOST_DIVERGENCES = 5;
const show = (value) => inspect(value, { depth: 9, breakLength: 150, maxStringLength: 300 });

const { url, token, folder, firstSeed, sequences } = JSON.parse(process.argv[2]);
const connection = connect({ url, token, target: "ssh" });
const ours = (options) => new RemoteExecutionEnv({ connection, id: "ours", ...options });
const reference = (options) => new NodeExecutionEnv(options);

const { cwd, features, pid } = await connection.info();
await becomeLikeTheDaemon();
const sandbox = new Sandbox(folder);
const counts = { sequences: 0, uid: process.getuid(), features, outcomes: {} };

let seed = firstSeed;
process.on("uncaughtExceptionMonitor", () => console.error(`At PI_ENV_SEED=${seed}:`));

for (let divergences = 0; seed < firstSeed + sequences && divergences < MOST_DIVERGENCES; seed++) {
  const sequence = drawSequence(seed);
  const divergence = await compare(sequence, count);
  if (divergence) {
    divergences++;
    // Shrinking takes minutes, and a long run prints its reports only at the end.
    console.error(`Shrinking PI_ENV_SEED=${seed}, which diverges: ${show(divergence)}`);
    const report = show(await shrink(sequence, divergence));
    console.log(JSON.stringify({ divergence: `PI_ENV_SEED=${seed} diverges: ${report}` }));
  }
  if (++counts.sequences % 100 === 0) console.error(`Compared seeds ${firstSeed} to ${seed}`);
}
console.log(JSON.stringify({ counts }));
await connection.close();

async function becomeLikeTheDaemon() {
  const ask = async (command) => {
    let text = "";
    const onOutput = (more) => {
      text += more;
    };
    getOrThrow(await ours({ cwd }).exec(command, { onOutput }, context));
    return text;
  };
  for (const name in process.env) delete process.env[name];
  for (const [, name, value] of (await ask(["env", "-0"])).matchAll(/([^=]+)=([^\0]*)\0/g)) process.env[name] = value;
  const [umask, uid, gid] = (await ask("umask; id -u; id -g")).split("\n");
  process.umask(umask);
  process.chdir(cwd);
  if (process.getuid() !== 0) return;
  process.setgroups([]);
  process.setgid(Number(gid));
  process.setuid(Number(uid));
}

/** The first difference, if there is one. */
async function compare(sequence, onRecord) {
  const [expected, actual] = [await play(reference, sandbox, sequence), await play(ours, sandbox, sequence, pid)];
  sequence.steps.forEach((step, index) => void onRecord?.(step.call, expected[index]));
  const index = expected.findIndex((record, index) => !isDeepStrictEqual(record, actual[index]));
  if (index === -1) return undefined;
  if (index < sequence.steps.length) return { at: sequence.steps[index], node: expected[index], ours: actual[index] };
  const only = (one, other) => one[index].filter((line) => !other[index].includes(line));
  return { at: "the tree left", node: only(expected, actual), ours: only(actual, expected) };
}

function count(call, record) {
  if (record === "left out") return;
  const error = record?.error ?? record?.threw;
  const outcome = error ? (error.FileError ?? error.ExecutionError ?? "threw") : "ok";
  counts.outcomes[call] ??= {};
  counts.outcomes[call][outcome] = (counts.outcomes[call][outcome] ?? 0) + 1;
}

/** Drops ever smaller runs of steps, and then of the tree, for as long as the sides still differ. */
async function shrink(sequence, divergence) {
  for (const part of ["steps", "tree"]) {
    for (let run = 32; run >= 1; run /= 2) {
      for (let end = sequence[part].length; end > 0; end -= run) {
        const shorter = { ...sequence, [part]: sequence[part].toSpliced(Math.max(0, end - run), Math.min(run, end)) };
        const found = await compare(shorter);
        if (found) [sequence, divergence] = [shorter, found];
      }
    }
  }
  return { ...sequence, ...divergence };
}
