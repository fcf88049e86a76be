// What only real time can show: the limits of proxies, of both ends and of the daemon. The cases wait side by side.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { after, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { context, getOrThrow, waitFor } from "../support/index.mjs";
import { outlastOutage } from "./ordeals.mjs";
import { assertSame, gate, numbers, startClient, startCommand, startTerminal } from "./support.mjs";
import { startBrowsing } from "./tabs.mjs";

/** Longer than the silence that the daemon bears, and than that which the relay does. */
const PAST_DAEMON_MS = 37_000;
const PAST_RELAY_MS = 48_000;
const UNBROKEN = ["connecting", "connected"];

const { chain, openTab, stop } = await startBrowsing({ settings: { limits: { buffer_per_session: "2MiB" } } });
after(stop);

/** As Chrome treats a tab that has long been hidden. The first tick comes after `firstTickMs`. */
function throttleTimers(firstTickMs) {
  const original = setTimeout;
  globalThis.ticks = 0;
  globalThis.setTimeout = (callback, delay = 0) => {
    const minutes = Math.max(0, Math.ceil((performance.now() + delay - firstTickMs) / 60_000));
    const tick = () => {
      globalThis.ticks++;
      callback();
    };
    return original(tick, firstTickMs + minutes * 60_000 - performance.now());
  };
}

describe("as time passes", { concurrency: true }, () => {
  test("a silent command keeps its socket behind a proxy that drops idle ones", async (t) => {
    const { env, proxy, states } = await startClient(t, chain, { proxy: { idleMs: 10_000 } });
    assert.equal(getOrThrow(await env.exec("sleep 30", undefined, context)).exitCode, 0);
    assert.deepEqual([proxy.accepted, states], [1, UNBROKEN]);
  });

  test("so does a connection with nothing to do", async (t) => {
    const { connection, proxy, states } = await startClient(t, chain, { proxy: { idleMs: 20_000 } });
    await connection.info();
    await sleep(PAST_RELAY_MS);
    assert.deepEqual([proxy.accepted, states], [1, UNBROKEN]);
  });

  test("a socket that carries nothing and ignores close() is replaced, and its late news is ignored", async (t) => {
    const sockets = [];
    function openSocket(url) {
      const real = Object.assign(new WebSocket(url), { binaryType: "arraybuffer" });
      const socket = {
        readyState: WebSocket.CONNECTING,
        withheld: undefined,
        send: (message) => socket.withheld || real.send(message),
        close: () => socket.withheld || real.close(),
        addEventListener: (type, listener) =>
          real.addEventListener(type, (event) => socket.withheld?.push(() => listener(event)) ?? listener(event)),
      };
      sockets.push(socket);
      return socket;
    }
    const client = await startClient(t, chain, { openSocket });
    const { output, result } = await startCommand(client, `${gate("go")}; seq 1000; ${gate("end")}`);
    sockets[0].withheld = [];
    client.disk.write("go");
    getOrThrow(await client.env.appendFile("file", "once", context));
    await output.shows(/1000\n/);
    assert.ok(sockets[0].withheld.length > 0);
    for (const deliver of sockets[0].withheld) deliver();
    client.disk.write("end");
    getOrThrow(await result);
    assert.deepEqual([sockets.length, output.text, client.disk.text("file")], [2, numbers(1000), "once"]);
  });

  test("a path that goes silent is noticed with no call waiting, and so are dials into it", async (t) => {
    const client = await startClient(t, chain);
    const terminal = await startTerminal(client, "exec cat");
    client.proxy.silence();
    await client.reaches("reconnecting");
    assert.match(client.connection.state.reason.message, /silent/);
    await waitFor(() => client.proxy.accepted === 2, "a dial into the silence");
    client.proxy.restore();
    terminal.write("back");
    await terminal.output.shows(/back/);
  });

  for (const direction of ["up", "down"]) {
    test(`a link that moves 4 KB a second ${direction} is never given up`, async (t) => {
      const { connection, env, disk, proxy, states } = await startClient(t, chain);
      const content = randomBytes(120_000);
      await connection.info();
      proxy.shape({ delayMs: 150, [direction]: { bytesPerSecond: 4000 } });
      if (direction === "up") {
        getOrThrow(await env.writeFile("file", content, context));
        assertSame(disk.bytes("file"), content, "the file");
      } else {
        disk.write("file", content);
        assertSame(getOrThrow(await env.readBinaryFile("file", context)), content, "the file");
      }
      assert.deepEqual([proxy.accepted, states], [1, UNBROKEN]);
    });

    test(`a transfer ${direction} finishes when a fast link turns slow beneath it`, async (t) => {
      const { env, disk, proxy } = await startClient(t, chain);
      const transfer = async (content) => {
        if (direction === "up") getOrThrow(await env.writeFile("file", content, context));
        else disk.write("file", content);
        assertSame(
          direction === "up" ? disk.bytes("file") : getOrThrow(await env.readBinaryFile("file", context)),
          content,
          "the file",
        );
      };
      await transfer(randomBytes(4 << 20));
      // One message of the size that suited the fast link now takes longer than a socket may be silent.
      proxy.shape({ [direction]: { bytesPerSecond: 20_000, queueBytes: 20_000 } });
      await transfer(randomBytes(300_000));
    });
  }

  test("a command outlives an outage that begins inside a frame, with buffers full both ways", async (t) => {
    await outlastOutage(await startClient(t, chain), { outageMs: PAST_DAEMON_MS, transferBytes: 8 << 20, lines: 1e6 });
  });

  test("neither end gives up on a page whose timers tick once a minute", async (t) => {
    const { page, proxy, disk, call, sees } = await openTab(t, {
      prepare: throttleTimers,
      argument: PAST_RELAY_MS + 4000,
    });
    await call("run", `${gate("go")}; echo done`);
    await waitFor(() => page.evaluate(() => ticks > 0), "a tick", { timeoutMs: 120_000, intervalMs: 500 });
    disk.write("go");
    const { states, output } = await sees(({ result }) => result === 0);
    assert.deepEqual([proxy.accepted, states, output], [1, UNBROKEN, "done\n"]);
  });

  test("a page that was frozen until the relay gave its socket up has lost nothing", async (t) => {
    const { page, disk, call, sees } = await openTab(t, { freezable: true });
    await call("run", `seq 5; ${gate("go")}; seq 6 50000`);
    await sees(({ output }) => output.endsWith("5\n"));
    await page.setLifecycle("frozen");
    disk.write("go");
    await sleep(PAST_RELAY_MS);
    await page.setLifecycle("active");
    await call("type", "echo awake $((6 * 7))\n");
    const { output, states } = await sees(({ result, screen }) => result === 0 && screen.includes("awake 42"));
    assertSame(output, numbers(50_000), "the output");
    assert.deepEqual(states, [...UNBROKEN, "reconnecting", "connected"]);
  });
});
