import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { createEnvConformance } from "@earendil-works/pi-durable/testing";
import { assert as chai } from "chai";
import { connect, isConnectionLost, RemoteExecutionEnv } from "pi-env-web";
import WebSocket from "ws";
import { context, getOrThrow, RELAY, ROOT, run, startSshd, tempDir, waitFor } from "../support/index.mjs";
import { startFleet } from "./balancers.mjs";

for (const [balancer, prefix] of [
  ["nginx", "/tools/pi"],
  ["haproxy", ""],
]) {
  describe(`two relays behind ${balancer}, with TLS, at relay.example${prefix}`, () => {
    const connections = [];
    let sshd;
    let fleet;
    let token;
    before(async () => {
      sshd = await startSshd();
      fleet = await startFleet(balancer, { sshd, prefix });
      token = await fleet.relays[1].token();
    });
    after(async () => {
      await Promise.all(connections.map((connection) => connection.close()));
      await fleet.stop();
      await sshd.stop();
    });

    function dial(options) {
      const openSocket = (url) => new WebSocket(url, fleet.socketOptions);
      connections.push(connect({ url: fleet.url, token, target: "ssh", openSocket, ...options }));
      return connections.at(-1);
    }
    const envOf = (connection) => new RemoteExecutionEnv({ connection, id: "fleet", cwd: tempDir("work") });

    /** Connections until each relay has one, in the order of the relays. */
    async function oneOnEach() {
      const found = [];
      const sessions = () => fleet.relays.map((relay) => relay.log().split("session started").length);
      while (!found[0] || !found[1]) {
        const [earlier, connection] = [sessions(), dial()];
        await connection.info();
        const [index] = await waitFor(() => [[0], [1]].find(([one]) => sessions()[one] > earlier[one]));
        found[index] ??= connection;
      }
      return found;
    }

    /** A command that prints a line, waits for `release()`, and prints another. */
    async function heldCommand(env) {
      let text = "";
      const command = "echo before; until [ -e gate ]; do sleep .05; done; echo after";
      const result = env.exec(command, { onOutput: (chunk) => (text += chunk) }, context);
      await waitFor(() => text);
      return { result, text: () => text, release: () => writeFileSync(join(env.cwd, "gate"), "") };
    }

    test("conformance passes", async (t) => {
      const connection = dial();
      const { ok, strictEqual, deepEqual, deepInclude } = chai;
      const assertions = { ok, strictEqual, deepEqual, partialDeepEqual: deepInclude };
      const withEnv = async (use) => {
        const env = envOf(connection);
        await use(env).finally(() => env.cleanup(context));
      };
      const cases = createEnvConformance({ assertions, withEnv, listFiles: true });
      assert.ok(cases.length >= 29);
      for (const one of cases) await t.test(one.name, () => one.run());
    });

    test("sessions on both relays resume across cuts", async () => {
      const pair = await oneOnEach();
      const commands = await Promise.all(pair.map((connection) => heldCommand(envOf(connection))));
      for (let cuts = 1; cuts <= 5; cuts++) {
        fleet.proxy.cut();
        await waitFor(() => pair.every((connection) => connection.stats().reconnects >= cuts));
      }
      for (const { release, result, text } of commands) {
        release();
        assert.equal(getOrThrow(await result).exitCode, 0);
        assert.equal(text(), "before\nafter\n");
      }
    });

    test("the token is in no log and no error text", async () => {
      const refused = await dial({ target: "other" })
        .info()
        .catch((error) => error);
      assert.equal(refused.code, "forbidden");
      await waitFor(() =>
        /link\?route=.*https:\/\/relay\.example|https:\/\/relay\.example.*link\?route=/.test(fleet.log()),
      );
      const texts = [fleet.log(), refused.stack, ...fleet.relays.map((relay) => relay.log())].join();
      for (const part of token.split(".").slice(1)) assert.ok(!texts.includes(part));
    });

    test("killing one relay loses only its own sessions, whose next call opens a new one", async () => {
      const [doomed, spared] = (await oneOnEach()).map(envOf);
      const [lost, kept] = await Promise.all([doomed, spared].map(heldCommand));
      await fleet.relays[0].process.stop("SIGKILL");
      assert.ok(isConnectionLost((await lost.result).error));
      assert.equal(getOrThrow(await doomed.exists(".", context)), true);
      fleet.proxy.cut();
      kept.release();
      assert.equal(getOrThrow(await kept.result).exitCode, 0);
      assert.equal(kept.text(), "before\nafter\n");
    });
  });
}

test("systemd accepts the unit", async () => {
  const unit = join(tempDir("unit"), "pi-env-relay.service");
  const text = readFileSync(join(ROOT, "deploy/pi-env-relay.service"), "utf8");
  writeFileSync(unit, text.replaceAll("/opt/pi-env-relay/pi-env-relay", RELAY));
  const { code, stderr } = await run("systemd-analyze", ["verify", unit]);
  assert.deepEqual([code, stderr.split("\n").filter((line) => line.includes("pi-env-relay"))], [0, []]);
});
