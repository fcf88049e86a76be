// A step in which changes to one file are started, aborted and followed by others while the daemon is paused. What the
// aborted ones did is open, but the file must end up as the last successful write and the appends behind it leave it.
import * as fs from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { BACKGROUND_CONTEXT, withAbortSignal } from "@earendil-works/chord/context";

/** Longer than any wait of the client's that has a limit. */
const LONG_STALL_MS = 11_000;
/** Around the sizes at which a write waits for a turn, and is cut into pieces. */
const SIZES = [0, 3, 3, 100, 100, 9000, 9000, 600_000, 1_500_000];

const CHANGES = {
  write: (env, path, text, context) => env.writeFile(path, text, context),
  // Node has no `saveFile`.
  save: (env, path, text, context) => env.saveFile?.(path, text, {}, context) ?? env.writeFile(path, text, context),
  append: (env, path, text, context) => env.appendFile(path, text, context),
  truncate: (env, path, _, context) => env.truncateFile(path, 1, context),
  remove: (env, path, _, context) => env.remove(path, {}, context),
  renameOnto: (env, path, _, context) => env.renameFile("other", path, context),
  renameAway: (env, path, _, context) => env.renameFile(path, "moved", context),
  command: (env, path, _, context) => env.exec(`printf command > ${path}`, {}, context),
  removeFolder: (env, _path, _text, context) => env.remove("d", { recursive: true }, context),
  renameFolder: (env, _path, _text, context) => env.renameFile("d", "e", context),
};

export function drawStall(random) {
  // Through a link, order is promised only after an abort, and a plain write would not make the folder again.
  const throughLink = random.percent(25);
  const kinds = Object.keys(CHANGES).filter((kind) => !(throughLink && kind.endsWith("Folder")));
  const change = (kind, path = "d/f") => ({ kind, path, size: random.pick(SIZES) });
  const whole = (path) => change(random.pick(["write", "save"]), path);
  const aborted = () => ({ ...change(random.pick(kinds)), abortAfterMs: random.pick([0, 0, 1, 5]) });
  const earlier = random.list(1, 4, () => (throughLink || random.percent(75) ? aborted() : whole()));
  const path = throughLink ? "link" : "d/f";
  const changes = [...earlier, whole(path), ...random.list(0, 2, () => change("append", path))];
  const stallMs = random.below(2000) === 0 ? LONG_STALL_MS : random.pick([0, 2, 20]);
  return { call: "stall", changes, pauseAfter: random.below(earlier.length + 1) - 1, stallMs };
}

/** Without `daemon`, a process id, it plays the reference: one change after the other, less the aborted ones. */
export async function playStall({ changes, pauseAfter, stallMs }, makeEnv, sandbox, daemon) {
  const cwd = join(sandbox.root, "stall");
  fs.mkdirSync(join(cwd, "d"), { recursive: true });
  for (const name of ["d/f", "other"]) fs.writeFileSync(join(cwd, name), name);
  fs.symlinkSync("d/f", join(cwd, "link"));
  const env = makeEnv({ cwd });

  const [awaited, abandoned] = [[], []];
  const pauseIfDue = (index) => daemon && index === pauseAfter && process.kill(daemon, "SIGSTOP");
  pauseIfDue(-1);
  for (const [index, { kind, path, size, abortAfterMs }] of changes.entries()) {
    const isAborted = abortAfterMs !== undefined;
    if (isAborted && !daemon) continue;
    const controller = new AbortController();
    const text = String(index).repeat(size);
    const call = CHANGES[kind](env, path, text, withAbortSignal(controller.signal, BACKGROUND_CONTEXT));
    (isAborted ? abandoned : awaited).push(call);
    if (!daemon) await call;
    if (abortAfterMs) await sleep(abortAfterMs);
    pauseIfDue(index);
    if (isAborted) controller.abort();
  }
  if (daemon) {
    await sleep(stallMs);
    process.kill(daemon, "SIGCONT");
  }
  const errors = (await Promise.all(awaited)).map((result) => result.error);
  await Promise.all(abandoned);
  // A command waits for whatever aborted change is still under way, which so gets its chance to do harm.
  await env.exec(["true"], {}, BACKGROUND_CONTEXT);
  const content = fs.existsSync(join(cwd, "d/f")) && fs.readFileSync(join(cwd, "d/f"));
  fs.rmSync(cwd, { recursive: true });
  return { errors, content };
}
