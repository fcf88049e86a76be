// Streams that would fill any link, for flow.test.mjs and for the benchmark. Each takes `{connection, env}`, runs until
// the connection closes, and gives a function that tells how much it has moved.
import { randomBytes } from "node:crypto";
import { openProcess, openTerminal, startJob } from "pi-env-web";
import { WINDOW } from "../loads/host.mjs";
import { context, getOrThrow } from "../support/index.mjs";

/** It deflates too little to be cheap. */
const NOISE = "base64 /dev/urandom";
/** Each change has a new name that does not deflate, and the folder stays small. */
const STORM = `const fs = require("fs");
  setInterval(() => {
    for (let count = 0; count < 50; count++) {
      const name = require("crypto").randomBytes(100).toString("hex");
      fs.writeFileSync(name, "");
      fs.rmSync(name);
    }
  }, 10);`;

const counting = (start) => async (client) => {
  let moved = 0;
  await start(client, ({ length }) => {
    moved += length;
  });
  return () => moved;
};

export const STREAMS = {
  "a command's output": counting(({ env }, onOutput) => void env.exec(NOISE, { onOutput }, context)),
  "output with a window": counting(({ env }, onOutput) => void env.exec(NOISE, { onOutput, window: WINDOW }, context)),
  "a terminal's output": counting(({ connection, env }, onData) =>
    openTerminal(connection, { cwd: env.cwd, argv: NOISE.split(" "), cols: 80, rows: 24, onData }),
  ),
  "a job's output": counting(async ({ connection, env }, onData) => {
    const job = await startJob(connection, { name: env.cwd, cwd: env.cwd, command: `${NOISE} | head -c 48M` });
    job.follow({ from: 0, onData }).catch(() => {});
    await job.wait();
  }),
  "a storm of file changes": counting(async ({ connection, env }, count) => {
    getOrThrow(await env.watch([{ path: "." }], (change) => count(change.paths ?? "overflow"), context));
    await openProcess(connection, { cwd: env.cwd, argv: [process.execPath, "-e", STORM] });
  }),
  async "a large write to stdin"({ connection, env }) {
    const sink = await openProcess(connection, { cwd: env.cwd, argv: ["sh", "-c", "cat >/dev/null"] });
    sink.write(randomBytes(48 << 20)).catch(() => {});
    return () => connection.stats().bytesSent;
  },
};
