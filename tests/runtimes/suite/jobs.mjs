// Jobs as a user of any runtime has them. tests/jobs has the faults and the limits.
import { assert } from "chai";
import { connect, getJob, listJobs, RemoteError, startJob } from "pi-env-web";

/** `setup` is made by `startWorld` in ../world.mjs. */
export function jobCases({ url, token, target, folder: cwd }) {
  const prefix = `${Math.random()}/`;
  const withConnections = (name, use) => ({
    name,
    async run() {
      const connections = [connect({ url, token, target }), connect({ url, token, target })];
      try {
        await use(`${prefix}${name}`, ...connections);
      } finally {
        for (const connection of connections) await connection.close();
      }
    },
  });

  /** `shows(text)` resolves once the output contains that. */
  function watch(job, options) {
    const seen = { text: "", replays: 0 };
    let check = () => {};
    seen.shows = (text) =>
      new Promise((resolve) => {
        check = () => seen.text.includes(text) && resolve();
        check();
      });
    const onData = (bytes, { replay }) => {
      seen.text += new TextDecoder().decode(bytes);
      seen.replays += Number(replay);
      check();
    };
    seen.ended = job.follow({ ...options, onData });
    return seen;
  }

  const failureOf = (promise) => promise.then(assert.fail, (error) => error);

  return [
    withConnections("a job outlives its connection, and another one feeds it", async (name, first, second) => {
      const started = await startJob(first, { name, cwd, command: "cat; exit 3" });
      await started.write("one ");
      await first.close();

      const job = await getJob(second, name);
      assert.deepEqual([started.created, job.created, job.pid], [true, false, started.pid]);
      const seen = watch(job);
      job.write("two");
      job.closeStdin();
      assert.deepEqual(await seen.ended, { state: "exited", exitCode: 3 });
      assert.equal(seen.text, "one two");
      assert.deepInclude((await listJobs(second, { prefix: name }))[0], { name, state: "exited", outputBytes: 7 });
      await job.remove();
      assert.isUndefined(await getJob(second, name));
    }),

    withConnections("followers that throw or are aborted disturb no other", async (name, connection) => {
      const job = await startJob(connection, { name, cwd, argv: ["cat"] });
      const leaving = new AbortController();
      const [staying, aborted] = [watch(job), watch(job, { signal: leaving.signal })];
      const throwing = failureOf(job.follow({ onData: () => Promise.reject(new Error("full")) }));
      await job.write("a");
      await aborted.shows("a");
      leaving.abort();
      assert.equal((await failureOf(aborted.ended)).code, "aborted");
      assert.instanceOf(await throwing, RemoteError);
      assert.equal((await throwing).code, "callback_error");
      await job.write("b");
      await staying.shows("ab");
      assert.deepEqual(await job.stop(), { state: "exited", exitCode: 143 });
      assert.deepEqual(await staying.ended, await job.wait());
    }),

    withConnections("a terminal job shows its screen to a later viewer", async (name, first, second) => {
      const terminal = { cols: 80, rows: 24 };
      const job = await startJob(first, { name, cwd, terminal, argv: ["sh"] });
      job.resize(100, 30);
      job.write("stty size; echo $((6 * 7))\r");
      const earlier = watch(job);
      const closed = failureOf(earlier.ended);
      await earlier.shows("42");
      await first.close();
      assert.equal((await closed).code, "closed");

      const again = await startJob(second, { name, cwd, terminal: { cols: 40, rows: 10 }, argv: ["sh"] });
      const seen = watch(again);
      await seen.shows("30 100");
      assert.equal(seen.replays, 1);
      assert.isUndefined(await again.foreground());
      await again.write("exit 5\r");
      assert.deepEqual(await seen.ended, { state: "exited", exitCode: 5 });
    }),
  ];
}
