// Kills the starting tool and the holder at each of their system calls on files and processes, through strace.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { getJob, startJob } from "pi-env-web";
import { DAEMON, startJobChain } from "../support/index.mjs";

// strace counts each of these by itself, and for each process by itself.
const STEPS = ["clone", "clone3", "setsid", "mkdir", "chdir", "flock", "bind", "rename", "fsync", "write", "openat"];

/** The frame that the daemon would write to the tool. */
function toolFrame(json) {
  const text = Buffer.from(JSON.stringify(json));
  const head = Buffer.alloc(13);
  head.writeUInt32BE(9 + text.length);
  head[4] = 1;
  head.writeUInt32BE(text.length, 9);
  return Buffer.concat([head, text]);
}

test("a start that is killed at any step leaves a job that runs, a free name or a lost job", async (t) => {
  const chain = await startJobChain({ target: "local" });
  t.after(() => chain.stop());
  const { connection, cwd } = chain;
  const outcomes = new Set();

  for (const step of STEPS) {
    for (let count = 1; ; count++) {
      const name = `${step}-${count}`;
      const argv = ["/bin/sh", "-c", `echo >> ${name}`];
      const definition = { cwd, argv, env: {}, inheritEnv: true };
      const action = { start: { newId: randomBytes(16).toString("hex"), definition } };
      const flags = ["-f", "-e", `trace=?${step}`, "-e", `inject=?${step}:signal=KILL:when=${count}`];
      const traced = spawn("strace", [...flags, DAEMON, "tool"], {
        env: { HOME: chain.relay.home, PATH: process.env.PATH },
      });
      traced.stdin.on("error", () => {}).end(toolFrame({ name: "job", args: { name, action } }));
      traced.stdout.resume();
      const [trace] = await Promise.all([traced.stderr.toArray(), once(traced, "close")]);

      const found = await getJob(connection, name);
      const job = await startJob(connection, { name, cwd, argv });
      const end = await job.wait();
      const runs = existsSync(join(cwd, name)) ? readFileSync(join(cwd, name)).length : 0;
      assert.equal(job.created, found === undefined, name);
      assert.ok(end.exitCode === 0 ? runs === 1 : runs <= 1, `${name} ran ${runs} times`);
      await job.remove();
      if (!Buffer.concat(trace).includes("killed by SIGKILL")) break;
      outcomes.add(found ? end.state : "free");
    }
  }
  assert.deepEqual([...outcomes].sort(), ["exited", "free", "lost"]);
});
