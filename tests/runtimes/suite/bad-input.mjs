// What users get wrong. Every call must resolve to an error that has a stable code, and names the cause and the fix.
import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
import { ExecutionError, FileError, getOrThrow } from "@earendil-works/pi-durable/env";
import { assert } from "chai";
import { connect, isConnectionLost, RemoteError, RemoteExecutionEnv } from "pi-env-web";

/** `setup` is made by `startWorld` in ../world.mjs. */
export function badInputCases({ url, token, target, folder, bad }) {
  async function withEnv(overrides, use) {
    const connection = connect({ url, token, target, ...overrides });
    try {
      await use(new RemoteExecutionEnv({ connection, id: "bad-input", cwd: folder }), connection);
    } finally {
      await connection.close();
    }
  }

  const refused = (name, overrides, code, words) => ({
    name: `${name} gives ${code}`,
    run: () =>
      withEnv(overrides, async (env, connection) => {
        const [read, ran] = await Promise.all([env.readTextFile("a", context), env.exec("true", undefined, context)]);
        assert.instanceOf(read.error, FileError);
        assert.instanceOf(ran.error, ExecutionError);
        for (const { error } of [read, ran]) {
          assert.instanceOf(error.cause, RemoteError);
          assert.equal(error.cause.code, code, error.message);
          assert.match(error.message, words);
          assert.notInclude(error.message, token);
        }
        assert.equal(connection.state.reason?.code, code);
      }),
  });

  const accepted = (name, overrides) => ({
    name: `${name} works`,
    run: () => withEnv(overrides, async (env) => assert.isTrue(getOrThrow(await env.exists(".", context)))),
  });

  /** `corrupt(socket)` is called on a session that has a command running. */
  const corruption = (name, corrupt) => ({
    name: `${name} ends that session and no other`,
    run: () =>
      withEnv({}, async (bystander, other) => {
        await other.info();
        const ticket = other.ticket();
        let socket;
        const openSocket = (address) => {
          socket = new WebSocket(address);
          return socket;
        };
        await withEnv({ openSocket }, async (env) => {
          const onOutput = () => setTimeout(() => corrupt(socket));
          const { error } = await env.exec("echo started; sleep 600", { onOutput }, context);
          assert.isTrue(isConnectionLost(error), error?.message);
          assert.isTrue(getOrThrow(await env.exists(".", context)), "the next call starts a new session");
        });
        assert.isTrue(getOrThrow(await bystander.exists(".", context)));
        assert.deepEqual([other.ticket(), other.stats().reconnects], [ticket, 0]);
      }),
  });

  const junk = () => new Uint8Array(64).fill(0xee);
  const failingToken = () => Promise.reject(new Error("signed out"));

  return [
    refused("a token that is no token", { token: "not-a-token" }, "unauthorized", /token.*pi-env-relay token/s),
    refused("another relay's token", { token: bad.foreignToken }, "unauthorized", /token/),
    refused("a token function that fails", { token: failingToken }, "token_failed", /signed out/),
    refused("a target that the token does not name", { target: "local" }, "forbidden", /"local"/),
    refused("an unknown target", bad.unknownTarget, "unknown_target", /"retired"/),
    refused("an untrusted host key", bad.untrustedHost, "host_key_unknown", /trust/),
    refused("an unreachable host", bad.unreachableHost, "host_unreachable", /"down"/),
    refused("an unreachable relay", { url: bad.deadUrl }, "unreachable", /127\.0\.0\.1:\d+/),
    refused("a web server that is no relay", { url: bad.siteUrl }, "unreachable", /127\.0\.0\.1:\d+/),
    refused("a URL that is none", { url: "not a url" }, "invalid_url", /wss?:\/\//),
    refused("a URL of another scheme", { url: url.replace("ws", "ftp") }, "invalid_url", /wss?:\/\//),

    accepted("a URL with http://", { url: url.replace("ws", "http") }),
    accepted("a URL with a trailing slash", { url: `${url}/` }),
    accepted("a URL with a path prefix", { url: bad.prefixedUrl }),
    accepted("a token with the newline that a shell leaves", { token: `${token}\n` }),

    corruption("a corrupt message from the client", (socket) => socket.send(junk())),
    corruption("a corrupt message from the relay", (socket) =>
      socket.dispatchEvent(new MessageEvent("message", { data: junk().buffer })),
    ),

    {
      name: "the call after a failed open tries again",
      run() {
        const tokens = ["not-a-token", token];
        return withEnv({ token: async () => tokens.shift() }, async (env) => {
          assert.isFalse((await env.exists(".", context)).ok);
          assert.isTrue(getOrThrow(await env.exists(".", context)));
        });
      },
    },
    {
      name: "a call on a closed connection gives closed",
      run: () =>
        withEnv({}, async (env, connection) => {
          await connection.info();
          await connection.close();
          assert.equal((await env.readTextFile("a", context)).error.cause.code, "closed");
        }),
    },
    {
      name: "arguments of the wrong type give errors, and the connection lives on",
      run: () =>
        withEnv({}, async (env) => {
          const results = await Promise.all([
            env.readTextFile(undefined, context),
            env.readTextFile("a\0b", context),
            env.writeFile("a", { not: "bytes" }, context),
            env.listDir(42, context),
            env.exec([], undefined, context),
            env.exec(null, undefined, context),
            env.exec("true", { timeout: Number.NaN }, context),
          ]);
          assert.deepEqual(
            results.map((result) => result.error instanceof Error),
            results.map(() => true),
          );
          assert.isTrue(getOrThrow(await env.exists(".", context)));
        }),
    },
  ];
}
