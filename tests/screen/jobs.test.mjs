// Real programs in terminal jobs, over a real sshd, with xterm.js as each viewer.
import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { listJobs, startJob } from "pi-env-web";
import { holderOf, isAlive, startJobChain, waitFor, which } from "../support/index.mjs";
import { Random, randomSteps } from "./random-output.mjs";
import { assertSameState, Viewer } from "./xterm.mjs";

/** The smallest log that the daemon allows, so that programs soon print more than it holds. */
const LOG_BYTES = 64 << 10;
const SIZE = { cols: 100, rows: 30 };

const chain = await startJobChain({ sshd: { env: { PI_ENV_JOB_LOG_BYTES: String(LOG_BYTES) } } });
after(() => chain.stop());
const { connection } = chain;

async function start(name, options) {
  const cwd = options.cwd ?? (await chain.folder());
  const env = { TERM: "xterm-256color", LANG: "C.UTF-8", PATH: process.env.PATH, ...options.env };
  const job = await startJob(connection, { name, terminal: SIZE, ...options, cwd, env });
  return Object.assign(job, { file: (name) => join(cwd, name) });
}

const printed = async ({ name }) =>
  (await listJobs(connection, { prefix: name })).find((job) => job.name === name).outputBytes;

/** An xterm.js that follows the job, and sends back whatever it answers, as a page would. It starts at a wrong size. */
function view(t, job, { size = { cols: 20, rows: 5 }, from, hold } = {}) {
  const viewer = Object.assign(new Viewer(size), { offset: -1, replays: 0, received: 0 });
  viewer.xterm.onData((answer) => answer !== "\x1b[I" && job.write(answer));
  const onData = (bytes, { offset, replay }) => {
    viewer.write(bytes);
    viewer.offset = replay ? offset : offset + bytes.length;
    viewer.received += bytes.length;
    if (replay) viewer.replays++;
    return hold?.();
  };
  viewer.ended = job.follow({ from, onData, signal: t.signal });
  viewer.ended.catch(() => {});
  viewer.shows = (pattern) =>
    waitFor(
      () => pattern.test(viewer.text()),
      () => `${pattern} in:\n${viewer.text()}`,
    );
  return viewer;
}

/** Waits until both have everything, and compares them in the same instant. */
async function assertSameOnceQuiet(job, viewer, expected) {
  await waitFor(async () => {
    const end = await printed(job);
    return viewer.offset === end && expected.offset === end;
  });
  assertSameState(viewer, expected, job.name);
}

/**
 * Runs a program under `script`, which records all that it prints. So the job has no viewer, and the recording still
 * tells what a terminal that watched throughout would show. `act` makes the program print more, and `finish` leaves it
 * at rest. Gives the viewer that came afterwards.
 */
async function compareWithRecording(t, command, { cwd, act, finish }) {
  const job = await start(t.name, { cwd, argv: [which("script"), "--quiet", "--flush", "-c", command, "recording"] });
  // The first line is the recorder's own.
  const recording = () => {
    const all = existsSync(job.file("recording")) ? readFileSync(job.file("recording")) : Buffer.alloc(0);
    return all.subarray(all.indexOf("\n") + 1);
  };
  await waitFor(() => recording().length > 200);
  await waitFor(async () => {
    await act(job);
    return (await printed(job)) > 2 * LOG_BYTES;
  });
  await finish(job, () => recording().toString());

  const late = view(t, job);
  const throughout = new Viewer(SIZE);
  let [fed, difference] = [0];
  await waitFor(
    () => {
      const all = recording();
      throughout.write(all.subarray(fed));
      fed = all.length;
      try {
        assertSameState(late, throughout, t.name);
        return true;
      } catch (error) {
        difference = error;
      }
    },
    () => difference.message,
  );
  assert.ok(late.replays > 0 && late.received < LOG_BYTES, "the viewer got a screen, and not the output");
  const first = Promise.withResolvers();
  job.follow({ from: 0, onData: (_, { offset }) => first.resolve(offset), signal: t.signal }).catch(() => {});
  assert.ok((await first.promise) > 0, "the log has lost its start");
  return { job, late };
}

test("vim", async (t) => {
  const cwd = await chain.folder();
  const line = (_, n) => `int value_${n} = ${n * 7919}; /* 日本語 é 😀 ${"word ".repeat(n % 23)}*/\n`;
  writeFileSync(join(cwd, "a.c"), Array.from({ length: 5000 }, line).join(""));
  const { job, late } = await compareWithRecording(t, "vim --clean -n -c 'set mouse=a number cursorline' a.c", {
    cwd,
    act: (job) => job.write("\x06:redraw!\r\x05\x05"),
    async finish(job, recording) {
      await job.write(":vsplit\rGoat rest\x1b:echo 6 * 7007\r");
      await waitFor(() => recording().includes("42042"));
    },
  });
  const { modes, buffer } = late.xterm;
  assert.deepEqual([buffer.active.type, modes.bracketedPasteMode], ["alternate", true]);
  assert.notEqual(modes.mouseTrackingMode, "none");
  await job.write(":qa!\r");
  assert.deepEqual(await late.ended, { state: "exited", exitCode: 0 });
  assert.equal(late.xterm.buffer.active.type, "normal");
});

test("tmux", async (t) => {
  const tmux = "tmux -u -S socket -f /dev/null new sh \\; set mouse on \\; set exit-unattached on \\; split -h sh";
  const { job, late } = await compareWithRecording(t, tmux, {
    act: (job) => job.write("ls -l --color /usr/bin | head -60; echo 日本語 😀\r"),
    async finish(job, recording) {
      await job.write("echo $((6 * 7007))\r");
      await waitFor(() => recording().includes("42042"));
    },
  });
  assert.match(late.text(), /│.*42042/);
  assert.notEqual(late.xterm.modes.mouseTrackingMode, "none");
  await job.write("tmux kill-server\r");
  await late.ended;
});

test("top", async (t) => {
  const { job, late } = await compareWithRecording(t, "top -d 1000", {
    // Each of these switches colours, and so draws everything again.
    act: (job) => job.write("z"),
    finish: () => {},
  });
  assert.match(late.text(), /PID +USER/);
  assert.ok(late.state().cursorHidden);
  await job.write("q");
  await late.ended;
});

test("random sequences in a job give a new viewer, and one of the ended job, what xterm.js alone shows", async (t) => {
  for (let seed = 1; seed <= 8; seed++) {
    const { size, steps } = randomSteps(new Random(seed), 200, { resizes: false });
    const output = Buffer.concat([...steps.map(({ output }) => output), Buffer.from("\x1b]2;the end\x07")]);
    const direct = new Viewer(size);
    direct.write(output);
    const cwd = await chain.folder();
    writeFileSync(join(cwd, "output"), output);
    const command = "stty raw -echo; cat output; touch printed; exec sleep 600";
    const job = await start(`random ${seed}`, { cwd, command, terminal: size });
    await waitFor(() => existsSync(job.file("printed")));
    const late = view(t, job);
    await waitFor(() => late.state().titles[0] === "the end");
    assertSameState(late, direct, `seed ${seed}`);
    await job.stop();
    const afterwards = view(t, job);
    await afterwards.ended;
    assertSameState(afterwards, direct, `seed ${seed}, ended`);
  }
});

const QUERIES = [
  ["\x1b[c", "\x1b[?1;2c"],
  ["\x1b[>c", "\x1b[>0;276;0c"],
  ["\x1b[3;7H\x1b[6n", "\x1b[3;7R"],
  ["\x1b[?2004h\x1b[?2004$p", "\x1b[?2004;1$y"],
  ["\x1b[18t", "\x1b[8;30;100t"],
  ["\x1bP$qr\x1b\\", "\x1bP1$r1;30r\x1b\\"],
  ["\x1b]11;?\x07", "\x1b]11;rgb:0000/0000/0000\x1b\\"],
];

/** What a program reads after it has printed the queries, with so many viewers, and one more that reads the log later. */
async function answersTo(t, queries, count, env) {
  const command = 'stty raw -echo; printf ready; head -c 1 > /dev/null; printf "%sasked" "$QUERIES"; exec cat > input';
  const job = await start(t.name, { command, env: { QUERIES: queries, ...env } });
  const viewers = Array.from({ length: count }, () => view(t, job));
  await waitFor(async () => (await printed(job)) > 0 && viewers.every((viewer) => viewer.text().includes("ready")));
  await job.write("\n");
  await waitFor(() => existsSync(job.file("input")));
  viewers.push(view(t, job, { from: 0, size: SIZE }));
  for (const viewer of viewers) await viewer.shows(/asked/);
  // Input keeps its order, so any answer of a viewer comes before this.
  await job.write("!");
  const input = () => readFileSync(job.file("input"), "utf8");
  await waitFor(() => input().endsWith("!"));
  return input().slice(0, -1);
}

for (const count of [0, 1, 3]) {
  test(`each query gets exactly one answer with ${count} viewers`, async (t) => {
    const [queries, answers] = [0, 1].map((side) => QUERIES.map((pair) => pair[side]).join(""));
    assert.equal(await answersTo(t, queries, count), answers);
  });
}

test("COLORFGBG decides whether a program is told of a light background", async (t) => {
  assert.equal(await answersTo(t, "\x1b]11;?\x07", 0, { COLORFGBG: "0;15" }), "\x1b]11;rgb:ffff/ffff/ffff\x1b\\");
});

test("every viewer follows a resize, and a program cannot announce a size of its own", async (t) => {
  const command = String.raw`seq -s ' ' 200; read; stty size; printf '\033[8;9;9tend'; read`;
  const job = await start(t.name, { command });
  const watcher = view(t, job);
  await watcher.shows(/ 200/);
  await job.resize(37, 12);
  await waitFor(() => watcher.xterm.cols === 37);
  await job.write("\n");
  await watcher.shows(/^12 37\nend/m);
  assert.deepEqual(watcher.state().size, [37, 12]);
  await assertSameOnceQuiet(job, view(t, job), watcher);
});

test("a viewer that falls behind gets a fresh screen in place of the backlog", async (t) => {
  const command = String.raw`read; printf '\033[?2004h\033[31m'; seq 2000000; touch printed; read`;
  const job = await start(t.name, { command });
  const stall = Promise.withResolvers();
  const slow = view(t, job, { hold: () => stall.promise });
  await waitFor(() => slow.replays === 1);
  await job.write("\n");
  await waitFor(() => existsSync(job.file("printed")));
  stall.resolve();
  await slow.shows(/^2000000$/m);

  const expected = new Viewer(SIZE);
  const lastLines = Array.from({ length: 2000 }, (_, line) => `${1998001 + line}\r\n`);
  expected.write(`\x1b[?2004h\x1b[31m${lastLines.join("")}`);
  await waitFor(async () => slow.offset === (await printed(job)));
  assertSameState(slow, expected, t.name);
  assert.ok(slow.replays > 1 && slow.received < slow.offset / 2, `it got ${slow.received} of ${slow.offset} bytes`);
});

test("output without end or sense leaves the holder small, and the terminal usable", async (t) => {
  const command = String.raw`stty raw -echo
    printf '\033]2;'; head -c 40000000 /dev/zero | tr '\0' x; printf '\007'
    seq -f "$(printf '\033]8;;%%03000.0f\007x')" 15000
    printf e; yes "$(printf '\314\201')" | head -n 2000000 | tr -d '\n'
    yes "$(printf '\033]4;1;?;2;?;3;?\007')" | head -n 500000
    printf 'x\033[2000000000b\033[2000000000L\033[2000000000;2000000000H'
    head -c 3000000 /dev/urandom
    printf '\030\033c\033]2;\007still here'; touch printed; exec sleep 600`;
  const job = await start(t.name, { command });
  await waitFor(() => existsSync(job.file("printed")), "the output to end", { timeoutMs: 110_000 });
  await view(t, job).shows(/^still here\n/);
  const holder = holderOf(job);
  // Each of the first two lines prints more than this, and the answers to the queries come to more.
  const peakBytes = 1024 * Number(readFileSync(`/proc/${holder}/status`, "utf8").match(/^VmHWM:\s+(\d+)/m)[1]);
  assert.ok(peakBytes < 32 << 20, `the holder took ${peakBytes} bytes`);
  assert.deepEqual(await job.stop(), { state: "exited", exitCode: 129 });
  await waitFor(() => !isAlive(holder));
});
