// How long a paired device takes from its open socket to a live terminal and the end of a long conversation.
import { createModels } from "@earendil-works/pi-ai/models";
import { AssistantEntry, createRegistry, Harness, UserEntry } from "@earendil-works/pi-durable";
import { openHostStorage } from "pi-env-web/durable";
import { becomes, Ide, startStage } from "../ide/ide.mjs";
import { context, output, ROOT } from "../support/index.mjs";

const ROUND_TRIP_MS = 100;
const LAST_WORDS = "This is the end.";
const RUNS = 3;

export default async function (report) {
  const stage = await startStage();
  const cleanups = [];
  const t = { after: (cleanup) => cleanups.push(cleanup) };
  try {
    for (const messages of [1000, 10_000]) {
      const value = (await timeOpening(stage, t, messages)) / ROUND_TRIP_MS;
      const job = `A paired device, 10 Mbit/s at 100 ms: a live terminal and the last of ${messages} messages`;
      report({ job, value, unit: "round trips", ...(messages === 1000 && { target: "≤ 15", met: value <= 15 }) });
    }
  } finally {
    await Promise.allSettled(cleanups.map((cleanup) => cleanup()));
    await stage.stop();
  }
}

async function timeOpening(stage, t, messages) {
  const { relay, proxy, target } = stage.chain;
  const root = stage.folder();
  await storeConversation(stage.chain, root, messages);
  proxy.shape();
  const { stdout } = await relay.cli("pair", "--target", target, "--cwd", root);
  const first = await stage.visitor(t);
  await first.page.goto(stdout.trim().replace(/.*#/, `${proxy.httpUrl}/#`));
  await first.run("echo terminal-$((1 + 1))");
  await becomes(first.screen, /terminal-2/);
  await first.setModel({ url: "http://127.0.0.1:9/v1", model: "never-called" });
  await first.sees(LAST_WORDS);
  const browser = first.page.context();
  await first.page.close();

  await browser.addInitScript(timeFromSocket, LAST_WORDS);
  proxy.shape({ delayMs: ROUND_TRIP_MS / 2, bytesPerSecond: 10e6 / 8 });
  const times = [];
  for (let run = 0; run < RUNS; run++) {
    const ide = new Ide(await browser.newPage());
    await ide.page.goto(proxy.httpUrl);
    times.push(await ide.page.evaluate("openingMs"));
    await ide.page.close();
  }
  return times.sort((a, b) => a - b)[RUNS >> 1];
}

/** Questions of 100 characters and answers of 700, cut from this repository's text so that they deflate as prose does. */
async function storeConversation(chain, root, messages) {
  const prose = await output("git", ["grep", "-h", "", "--", "docs/*.md"], { cwd: ROOT });
  const cut = (index, length) => prose.substr((index * 997) % (prose.length - length), length).replace(/[|`#]/g, " ");
  const connection = chain.connect({ url: chain.relay.url });
  const host = await openHostStorage(connection, { name: `ide${root}`, claim: "always" });
  const harness = await Harness.open(
    await host.open(context),
    { models: createModels(), registry: createRegistry() },
    context,
  );
  const conversation = await harness.root(context);
  const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
  const usage = { ...cost, totalTokens: 0, cost: { ...cost, total: 0 } };
  const answer = { role: "assistant", api: "openai-completions", provider: "p", model: "m", usage, stopReason: "stop" };
  for (let index = 0; index < messages; index++) {
    const text = index === messages - 1 ? LAST_WORDS : cut(index, 700);
    const [kind, message] =
      index % 2 === 0
        ? [UserEntry.kind, { role: "user", content: cut(index, 100) }]
        : [AssistantEntry.kind, { ...answer, content: [{ type: "text", text }] }];
    const entry = { kind, model: [{ ...message, timestamp: Date.now() }] };
    await conversation.commit((tx) => tx.appendEntry(conversation.id, entry), context);
  }
  await harness.close(context);
  await connection.close();
}

/** Runs in the page, before its own scripts. */
function timeFromSocket(lastWords) {
  globalThis.openingMs = new Promise((resolve) => {
    let openedAt;
    globalThis.WebSocket = class extends WebSocket {
      constructor(url) {
        super(url);
        this.addEventListener("open", () => (openedAt ??= performance.now()));
      }
    };
    const shows = (selector, text) => document.querySelector(selector)?.textContent.includes(text);
    const check = () => {
      if (shows(".xterm-rows", "terminal-2") && shows(".conversation", lastWords))
        resolve(performance.now() - openedAt);
      else requestAnimationFrame(check);
    };
    check();
  });
}
