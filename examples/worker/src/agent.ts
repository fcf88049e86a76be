/** A Pi Durable agent in a Durable Object: its conversation is in the object's SQLite, and its tools on the host. */
import { DurableObject } from "cloudflare:workers";
import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
import type { Message } from "@earendil-works/pi-ai";
import { type Conversation, createRegistry, Harness, LiveDoc, type Wake } from "@earendil-works/pi-durable";
import { openDurableObjectSqliteStorage } from "@earendil-works/pi-durable/storage/sqlite/cloudflare";
import { CodingTools } from "@earendil-works/pi-durable/tools";
import { DurableBash } from "pi-env-web/durable";
import { type Host, openHost } from "./host";
import { compactionOf, modelOf, modelsOf } from "./model";
import type { Settings } from "./settings";

/** While there is work, an alarm this far ahead brings back an object that was evicted. */
const HEARTBEAT_MS = 30_000;
const MAX_TURNS = 50;
/** Each eviction or deploy during a command counts. Durable's default of 5 would end a long build on a busy day. */
const RESTART_LIMIT = 100;
const SHOWN_ENTRIES = 100;

export class Agent extends DurableObject<Settings> {
  #harness!: Harness;
  #conversation!: Conversation;
  #host: Host | undefined;

  constructor(state: DurableObjectState, settings: Settings) {
    super(state, settings);
    void state.blockConcurrencyWhile(() => this.#open());
  }

  /** Returns once the prompt is stored. A repeated `requestId` is not run again, so a caller can retry. */
  async submit(prompt: string, requestId: string | undefined): Promise<void> {
    await this.#setAlarm({ active: true });
    // Each time, so that a new MODEL_ID reaches old conversations.
    await this.#conversation.configure({ model: modelOf(this.env), maxTurns: MAX_TURNS }, context);
    await this.#conversation.submit({ type: "input", content: prompt, requestId }, context);
    // A repeated request starts nothing, and so no wake would clear the alarm.
    await this.#setAlarm(this.#harness.wake());
  }

  async status() {
    const live = await this.#harness.snapshot(LiveDoc, this.#conversation.id, context);
    const { items } = await this.#conversation.entries({ order: "descending" }, SHOWN_ENTRIES, undefined, context);
    const messages = items.toReversed().flatMap((entry) => entry.model ?? []);
    return {
      busy: live?.run !== undefined,
      failure: live?.runFailure && { reason: live.runFailure.reason, detail: live.runFailure.detail },
      messages: messages.filter(({ role }) => role !== "system").map(summarize),
    };
  }

  /** Also kills the command that is running, even if an evicted instance started it. */
  async stop(): Promise<void> {
    await this.#setAlarm({ active: true });
    await this.#conversation.abort(context);
  }

  override async alarm(): Promise<void> {
    await this.#setAlarm(this.#harness.wake());
    this.#harness.resume();
  }

  async #open(): Promise<void> {
    const registry = createRegistry();
    registry.install(CodingTools);
    // Its `bash` runs each command as a job, which the next instance picks up after an eviction.
    registry.install(DurableBash);
    const env = () => {
      this.#host ??= openHost(this.env);
      return this.#host.env;
    };
    const onWake = (wake: Wake) => void this.#follow(wake).catch(() => this.ctx.abort("cannot set the alarm"));
    const storage = await openDurableObjectSqliteStorage(this.ctx.storage);
    const settings = { restartLimit: RESTART_LIMIT, compaction: compactionOf(this.env) };
    this.#harness = await Harness.open(
      storage,
      { models: modelsOf(this.env), registry, settings, env, onWake },
      context,
    );
    void this.#harness.closed.then(() => this.ctx.abort("the storage failed"));
    this.#conversation = await this.#harness.root(context);
    // Takes up what an evicted instance left.
    await this.alarm();
  }

  /** An open socket keeps the object in memory and the host logged in, so there is one only while there is work. */
  async #follow(wake: Wake): Promise<void> {
    if (!wake.active) {
      void this.#host?.close();
      this.#host = undefined;
    }
    await this.#setAlarm(wake);
  }

  #setAlarm({ active, at = Infinity }: Wake): Promise<void> {
    const next = Math.min(at, active ? Date.now() + HEARTBEAT_MS : Infinity);
    return next === Infinity ? this.ctx.storage.deleteAlarm() : this.ctx.storage.setAlarm(next);
  }
}

function summarize({ role, content }: Message) {
  if (typeof content === "string") return { role, text: content };
  const lines = content.flatMap((part) => {
    if (part.type === "toolCall") return `${part.name} ${JSON.stringify(part.arguments)}`;
    return part.type === "text" ? part.text : [];
  });
  return { role, text: lines.join("\n") };
}
