// Pi Durable's own conformance cases, each in a fresh folder.
import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
import { getOrThrow } from "@earendil-works/pi-durable/env";
import { createEnvConformance } from "@earendil-works/pi-durable/testing";
import { assert } from "chai";
import { connect, RemoteExecutionEnv } from "pi-env-web";

const assertions = {
  ok: assert.ok,
  strictEqual: assert.strictEqual,
  deepEqual: assert.deepEqual,
  partialDeepEqual: assert.deepInclude,
};

export function conformanceCases({ url, token, target, folder, features }) {
  const connection = connect({ url, token, target });
  const envIn = (cwd) => new RemoteExecutionEnv({ connection, id: "conformance", cwd });

  async function withEnv(use) {
    const env = envIn(`${folder}/${crypto.randomUUID()}`);
    getOrThrow(await env.createDir(".", undefined, context));
    try {
      await use(env);
    } finally {
      await env.cleanup(context);
    }
  }

  return [
    ...createEnvConformance({ assertions, withEnv, listFiles: true }),
    {
      name: "afterwards, no request is open and the link never broke",
      async run() {
        try {
          if (features) {
            const offered = (await connection.info()).features;
            for (const [name, wanted] of Object.entries(features)) assert.equal(offered.includes(name), wanted, name);
          }
          while (connection.stats().pendingRequests > 0) await new Promise((resolve) => setTimeout(resolve, 20));
          assert.equal(connection.stats().reconnects, 0);
        } finally {
          await connection.close();
        }
      },
    },
  ];
}
