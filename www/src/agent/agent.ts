/** A Pi Durable harness in the page, on one conversation. Its `Attachment` says whether this page runs it or views it. */
import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
import { createModels, type Models } from "@earendil-works/pi-ai/models";
import {
  type Conversation,
  ConversationTranscript,
  createRegistry,
  Harness,
  type InboxState,
  type LiveState,
  ROOT_CONVERSATION_ID,
  type Storage,
  type TaskId,
  type TranscriptView,
  type UsageState,
} from "@earendil-works/pi-durable";
import { CodingTools } from "@earendil-works/pi-durable/tools";
import { computed, signal } from "@preact/signals";
import { DurableBash } from "pi-env-web/durable";
import { toast } from "../ui/toast.tsx";
import { explain } from "../workspace/errors.ts";
import type { Workspace } from "../workspace/workspace.ts";
import type { Access } from "./access.ts";
import { Attachment } from "./attachment.ts";
import { approvals, DECISION_KEY, Decision, Prompt } from "./extensions.ts";
import { MovedEntry, moveToHost } from "./migration.ts";
import { modelsFor } from "./providers.ts";
import { keyOf, settings } from "./settings.ts";

/** Each reload, take-over or restart of the relay during a command counts, and Durable's default allows only 5. */
const RESTART_LIMIT = 100;

interface Running {
  harness: Harness;
  root: Conversation;
}

export class Agent {
  readonly attachment: Attachment;
  readonly view = signal<TranscriptView>();
  readonly isOwner = computed(() => this.attachment.state.value.kind === "owner");
  readonly live = computed(() => (this.view.value?.docs["pi.live"] ?? {}) as LiveState);
  readonly inbox = computed(() => (this.view.value?.docs["pi.inbox"] as InboxState | undefined)?.items ?? []);
  readonly usage = computed(() =>
    Object.values((this.view.value?.docs["pi.usage"] as UsageState | undefined)?.models ?? {}),
  );
  private readonly registry = createRegistry();
  /** Only while this page is the owner. */
  private running?: Running;
  /** What the view was last read from. A viewer has a new one for each change. */
  private shown?: Running;
  private readonly transcript = new ConversationTranscript((query, limit, inner) =>
    (this.shown as Running).root.entries(query, limit, undefined, inner),
  );
  private models: Models = createModels();

  /** By default the workspace's own conversation. Nothing is opened before `attachment.open`. */
  constructor(
    private readonly workspace: Workspace,
    storageName = `ide${workspace.root}`,
  ) {
    for (const extension of [CodingTools, DurableBash, Prompt, approvals()]) this.registry.install(extension);
    this.attachment = new Attachment(workspace, storageName, {
      own: (access, signal, onReady) => this.own(access, signal, onReady),
      view: (access, signal) => this.showNewest(access, signal),
    });
  }

  /** While the agent works, the text joins that run. Gives whether it was taken. */
  send(content: string): Promise<boolean> {
    return this.attempt(({ root }) => root.submit({ type: "input", content, whenBusy: "steer" }, context));
  }

  stop(): void {
    void this.attempt(({ root }) => root.abort(context));
  }

  /** Starts afresh. What was said stays in storage, but the model no longer sees it. */
  reset(): void {
    void this.attempt(async ({ root }) => {
      await root.abort(context);
      await root.reset(undefined, context);
    });
  }

  decide(task: TaskId, allow: boolean): void {
    void this.attempt(({ harness }) => harness.signal(task, Decision, DECISION_KEY, { allow }, context));
  }

  /** Loads the next page of entries that are not in the view. */
  async loadMore(): Promise<void> {
    const { transcript } = this;
    const gap = this.view.value?.items.findLast((item) => item.kind === "gap");
    try {
      this.view.value = await (gap ? transcript.fillGap(gap, context) : transcript.loadEarlier(context));
    } catch (error) {
      toast(`Earlier messages did not load. ${explain(error)}`);
    }
  }

  /** Takes up changed settings. */
  configure(): Promise<boolean> {
    return this.attempt(async ({ root }) => {
      await this.useModel(root);
      this.registry.install(approvals());
    });
  }

  private async useModel(root: Conversation): Promise<void> {
    const chosen = settings.value;
    this.models = await modelsFor(chosen, keyOf(chosen).key);
    await root.configure({ model: { provider: chosen.provider, modelId: chosen.model } }, context);
  }

  private async own(access: Access, signal: AbortSignal, onReady: () => void): Promise<void> {
    const storage = await access.open();
    let opening: Promise<Running> | undefined;
    // A conversation that moves into an empty storage must be there before a harness reads it.
    const open = () => (opening ??= this.openHarness(storage, access));
    const stopped = new Promise((resolve) => signal.addEventListener("abort", resolve));
    try {
      if (access.place === "host") {
        await moveToHost(this.workspace, storage, async (name) => {
          const entry = { kind: MovedEntry.kind, data: { storage: name } };
          // Submitting starts the tasks that wait in the storage, and they need the model.
          await this.useModel((await open()).root);
          await (await open()).root.submit({ type: "write", entry }, context);
        });
      }
      const running = await open();
      const watch = await running.root.watch(context);
      signal.throwIfAborted();
      this.show(running, this.transcript.merge(watch.value));
      watch.start(async (call) => {
        if (call.kind === "value" && !signal.aborted) this.view.value = this.transcript.merge(call.value);
      });
      await this.useModel(running.root);
      signal.throwIfAborted();
      running.harness.resume();
      this.running = running;
      onReady();
      const failed = running.harness.closed.then((end) => end.kind === "failed" && Promise.reject(end.error));
      await Promise.race([stopped, failed]);
    } finally {
      const running = await opening?.catch(() => undefined);
      if (this.running === running) this.running = undefined;
      await running?.harness.close(context).catch(() => {});
    }
  }

  private async openHarness(storage: Storage, { env }: Access): Promise<Running> {
    const harness = await Harness.open(
      storage,
      {
        models: () => this.models,
        registry: this.registry,
        env: () => env,
        telemetry: this.workspace.recorder,
        // One at a time, so that the user is asked about each in the order in which it will run.
        settings: { toolExecution: "sequential", restartLimit: RESTART_LIMIT },
        onReport: ({ kind, error }) => console.warn(`agent: ${kind}`, error),
      },
      context,
    );
    return { harness, root: await harness.root(context) };
  }

  private async showNewest(access: Access, signal: AbortSignal): Promise<void> {
    const options = { models: this.models, registry: this.registry, readOnly: true };
    const harness = await Harness.open(await access.open(), options, context);
    const root = await harness.conversation(ROOT_CONVERSATION_ID, context);
    const watch = await root?.watch(context, this.transcript.resume);
    if (root && watch && !signal.aborted) this.show({ harness, root }, this.transcript.merge(watch.value));
    else await harness.close(context);
  }

  private show(source: Running, view: TranscriptView): void {
    void this.shown?.harness.close(context).catch(() => {});
    this.shown = source;
    this.view.value = view;
  }

  private async attempt(action: (running: Running) => Promise<unknown>): Promise<boolean> {
    try {
      if (!this.running) throw new Error("This page is not running the conversation just now.");
      await action(this.running);
      return true;
    } catch (error) {
      toast(`The agent cannot do that. ${explain(error)}`);
      return false;
    }
  }
}
