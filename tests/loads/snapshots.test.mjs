// A prefetched snapshot never hides a write. Any new task of the host drops it anyway, so these tests hold the relay's
// messages back and hand them over in one task: the snapshot first, and right behind it the news of the write.
import assert from "node:assert/strict";
import fs from "node:fs";
import { describe, test } from "node:test";
import { openProcess, openTerminal } from "pi-env-web";
import { context, getOrThrow, waitFor } from "../support/index.mjs";
import { segmentReader } from "../support/segments.mjs";
import { startCommand, useChain } from "./host.mjs";

const [OLD, NEW] = ["old\n", "the new\ntext\n"];
const CONTROL = "{".charCodeAt(0);
const WRITE_ON_CUE = `echo ready; until [ -e cue ]; do sleep .02; done; printf '${NEW}' > f; echo written; sleep 600`;

class Gate {
  #held;

  openSocket = (url) => {
    const socket = new WebSocket(url);
    const contentOf = segmentReader();
    socket.addEventListener("message", (event) => {
      // Messages that `open` hands over again have been read already.
      if (event.isHandedOver || typeof event.data === "string" || new Uint8Array(event.data)[0] === CONTROL) return;
      const content = contentOf(event.data);
      if (!this.#held) return;
      event.stopImmediatePropagation();
      this.#held.push({ socket, data: event.data, content });
    });
    return socket;
  };

  shut() {
    this.#held = [];
  }

  /** Waits until the held part of the daemon's stream matches. */
  holds(pattern) {
    const content = (message) => message.content;
    return waitFor(() => pattern.test(Buffer.concat(this.#held.map(content)).toString()), `${pattern} at the gate`);
  }

  open() {
    const held = this.#held;
    this.#held = undefined;
    for (const { socket, data } of held) {
      socket.dispatchEvent(Object.assign(new MessageEvent("message", { data }), { isHandedOver: true }));
    }
  }
}

describe("prefetched snapshots", () => {
  const host = useChain({ features: "prefetch,credit,save,order,hangUp,pacing" });

  async function setUp(t) {
    const gate = new Gate();
    const connection = host.chain.connect({ openSocket: gate.openSocket });
    t.after(() => connection.close());
    await connection.info();
    fs.writeFileSync(host.at("f"), OLD);
    return { gate, connection, env: await host.chain.newEnv({ connection, cwd: host.env.cwd }) };
  }

  /** Opens `f` in both ways, and waits until their snapshots stand at the gate. */
  async function openBehind(gate, env) {
    gate.shut();
    const opening = [env.openBinaryReader("f", {}, context), env.openTextLineReader("f", context)];
    await gate.holds(/old\n.*old\n/s);
    return { readers: Promise.all(opening).then((results) => results.map(getOrThrow)) };
  }

  /** Asks in every way at once, so that each is the first to look. */
  async function look([bytes, lines]) {
    const asked = [bytes.read(0, 99, context), bytes.info(context), bytes.scanLines({ startLine: 0 }, context)];
    const [read, info, scan, line] = (await Promise.all([...asked, lines.readLine(context)])).map(getOrThrow);
    return [Buffer.from(read).toString(), info.size, scan.end, line?.text ?? ""];
  }
  const viewOf = (text) => [text, text.length, text.length, text.split("\n")[0]];

  test("with no write, they answer although nothing more gets through", async (t) => {
    const { gate, env } = await setUp(t);
    const { readers } = await openBehind(gate, env);
    gate.open();
    gate.shut();
    assert.deepEqual(await look(await readers), viewOf(OLD));
    gate.open();
  });

  const OUR_WRITES = {
    writeFile: [(env) => env.writeFile("f", NEW, context), NEW],
    appendFile: [(env) => env.appendFile("f", NEW, context), OLD + NEW],
    truncateFile: [(env) => env.truncateFile("f", 2, context), "ol"],
    exec: [(env) => env.exec(`printf '${NEW}' > f`, {}, context), NEW],
  };
  for (const [name, [write, expected]] of Object.entries(OUR_WRITES)) {
    test(`${name} is seen by readers whose opening it overtook`, async (t) => {
      const { gate, env } = await setUp(t);
      const { readers } = await openBehind(gate, env);
      const written = write(env);
      await gate.holds(/old\n.*old\n.*\{("exitCode":0)?\}/s);
      gate.open();
      getOrThrow(await written);
      assert.deepEqual(await look(await readers), viewOf(expected));
    });

    test(`${name} is seen by readers that were open before it`, async (t) => {
      const { gate, env } = await setUp(t);
      const { readers } = await openBehind(gate, env);
      gate.open();
      const opened = await readers;
      getOrThrow(await write(env));
      assert.deepEqual(await look(opened), viewOf(expected));
    });
  }

  const program = (env) => ({ cwd: env.cwd, argv: ["sh", "-c", WRITE_ON_CUE], cols: 80, rows: 24 });
  /** Each starts something before the readers open, which later tells of a write. */
  const MESSENGERS = {
    "a command": ({ env }, hear) => void startCommand(env, WRITE_ON_CUE, { onOutput: hear }),
    "a process": ({ connection, env }, hear) => openProcess(connection, { ...program(env), onStdout: hear }),
    "a terminal": ({ connection, env }, hear) => openTerminal(connection, { ...program(env), onData: hear }),
    async "a watcher"({ env, t }, hear) {
      startCommand(host.env, WRITE_ON_CUE);
      t.after(() => host.env.cleanup(context));
      await env.watch([{ path: "f" }], () => hear("written"), context);
      hear("ready");
    },
  };
  for (const [name, start] of Object.entries(MESSENGERS)) {
    test(`a write that ${name} tells of is seen`, async (t) => {
      const { gate, connection, env } = await setUp(t);
      const [ready, written] = [Promise.withResolvers(), Promise.withResolvers()];
      const hear = (news) => (Buffer.from(news).includes("written") ? written : ready).resolve();
      await start({ connection, env, t }, hear);
      await ready.promise;
      const { readers } = await openBehind(gate, env);
      fs.writeFileSync(host.at("cue"), "");
      await gate.holds(/written|"change"/);
      await waitFor(() => fs.readFileSync(host.at("f"), "utf8") === NEW);
      gate.open();
      await written.promise;
      assert.deepEqual(await look(await readers), viewOf(NEW));
    });
  }

  test("a write that nobody tells of is seen from the next task on", async (t) => {
    const { gate, env } = await setUp(t);
    const { readers } = await openBehind(gate, env);
    gate.open();
    const opened = await readers;
    await fs.promises.writeFile(host.at("f"), NEW);
    assert.deepEqual(await look(opened), viewOf(NEW));
  });

  test("a whole read is never served from an earlier call's snapshot", async (t) => {
    const { env } = await setUp(t);
    for (const text of [OLD, NEW, OLD]) {
      fs.writeFileSync(host.at("f"), text);
      assert.equal(getOrThrow(await env.readTextFile("f", context)), text);
      assert.equal(getOrThrow(await env.listDir(".", context))[0].size, text.length);
    }
  });
});
