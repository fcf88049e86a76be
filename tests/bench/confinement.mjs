// What confinement adds to a call. Both sessions share a relay and an sshd on loopback, and take turns call by call.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { startConfined } from "../confinement/support.mjs";
import { context, getOrThrow } from "../support/index.mjs";
import { median } from "./link/client.mjs";

const LIMIT = 1.1;
const PAIRS = 401;
const KERNELS = { "this kernel": {}, "Landlock ABI 3 with seccomp": { PI_ENV_LANDLOCK_ABI: "3" } };
const CALLS = {
  fileInfo: (env) => env.fileInfo("src/0.txt", context),
  "exists, of a missing file": (env) => env.exists("src/missing.txt", context),
  readTextFile: (env) => env.readTextFile("src/0.txt", context),
  writeFile: (env) => env.writeFile("written.txt", "text", context),
  "listDir of 100": (env) => env.listDir("src", context),
  "exec of `true`": (env) => env.exec("true", undefined, context),
};

async function ratio(call, envs) {
  const times = envs.map(() => []);
  for (let pair = 0; pair < PAIRS; pair++) {
    for (const index of pair % 2 ? [0, 1] : [1, 0]) {
      const began = performance.now();
      getOrThrow(await call(envs[index]));
      times[index].push(performance.now() - began);
    }
  }
  return median(times[0]) / median(times[1]);
}

export default async function (report) {
  for (const [kernel, env] of Object.entries(KERNELS)) {
    const chain = await startConfined({ env });
    try {
      mkdirSync(join(chain.root, "src"));
      for (let index = 0; index < 100; index++)
        writeFileSync(join(chain.root, `src/${index}.txt`), "line\n".repeat(200));
      const free = await chain.newEnv({
        connection: chain.connect({ token: await chain.relay.token() }),
        cwd: chain.root,
      });
      for (const [name, call] of Object.entries(CALLS)) {
        const value = await ratio(call, [chain.env, free]);
        report({
          job: `Confined, ${kernel}: ${name}`,
          value,
          unit: "× unconfined",
          target: `≤ ${LIMIT}`,
          met: value <= LIMIT,
        });
      }
    } finally {
      await chain.stop();
    }
  }
}
