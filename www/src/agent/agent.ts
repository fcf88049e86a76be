/** A Pi Durable harness in the page, on one conversation. Its `Attachment` says whether this page runs it or views it. */
import { BACKGROUND_CONTEXT as context, withAbortSignal } from "@earendil-works/chord/context";
import { createModels, type Models } from "@earendil-works/pi-ai/models";
import {
  type Conversation,
  ConversationTranscript,
  createRegistry,
  defineExtension,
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
import { computed, effect, signal } from "@preact/signals";
import { DurableBash } from "pi-env-web/durable";
import { toast } from "../ui/toast.tsx";
import { explain } from "../workspace/errors.ts";
import type { Workspace } from "../workspace/workspace.ts";
import type { Access } from "./access.ts";
import { Attachment } from "./attachment.ts";
import { Allowed, approvals, DECISION_KEY, Decision } from "./extensions/approvals.ts";
import { backgroundTools } from "./extensions/background.ts";
import { ChangedFiles, ChangedFilesEntry } from "./extensions/changed-files.ts";
import { Commands } from "./extensions/commands.ts";
import { Prompt } from "./extensions/prompt.ts";
import { searchTool } from "./extensions/search.ts";
import { MovedEntry, moveToHost } from "./migration.ts";
import { compactionFor } from "./model/context-size.ts";
import { modelsFor } from "./model/providers.ts";
import { asksFirst, keyOf, settings } from "./model/settings.ts";

/** How long the host gets to show that it is there, before something that must happen now or not at all. */
const ANSWER_LIMIT_MS = 5000;
const CUT_OFF =
  "Your last action may not have arrived: the connection was lost, or another device took over. The conversation shows what has happened.";
/** Each reload, take-over or restart of the relay during a command counts, and Durable's default allows only 5. */
const RESTART_LIMIT = 100;

interface Opened {
  harness: Harness;
  root: Conversation;
}

interface Running extends Opened {
  access: Access;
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
  /** Whether the connection that the conversation is on has its socket. */
  readonly isConnected = signal(true);
  /** The user has pressed Stop, and the host has yet to confirm it. */
  readonly isStopping = signal(false);
  /** Of the model that this page has set. */
  readonly contextTokens = signal<number>();
  /** Whether edits in the folder need no approval for the rest of this conversation. */
  readonly allowsEdits = signal(false);
  private readonly changedFiles: ChangedFiles;
  private readonly registry = createRegistry();
  /** Only while this page is the owner. */
  private running?: Running;
  /** What the view was last read from. A viewer has a new one for each change. */
  private shown?: Opened;
  private readonly transcript = new ConversationTranscript((query, limit, inner) =>
    (this.shown as Opened).root.entries(query, limit, undefined, inner),
  );
  private models: Models = createModels();

  /** By default the workspace's own conversation. Nothing is opened before `attachment.open`. */
  constructor(
    private readonly workspace: Workspace,
    storageName = `ide${workspace.root}`,
  ) {
    this.changedFiles = new ChangedFiles(workspace);
    for (const extension of [CodingTools, DurableBash, Commands, Prompt]) this.registry.install(extension);
    // Installing it again wakes a call that waits, which may then need no approval any more.
    asksFirst.subscribe(() => this.registry.install(approvals(workspace)));
    this.registry.install(this.changedFiles.extension);
    this.attachment = new Attachment(workspace, storageName, {
      own: (access, signal, onReady) => this.own(access, signal, onReady),
      view: (access, signal) => this.showNewest(access, signal),
    });
  }

  /** While the agent works, the text joins that run. Gives whether it was taken. */
  send(content: string): Promise<boolean> {
    return this.attempt(({ root }) => root.submit({ type: "input", content, whenBusy: "steer" }, context));
  }

  /** Asks the model again, after a run that has ended without an answer. */
  retry(): void {
    void this.attempt(({ root }) => root.submit({ type: "continue" }, context));
  }

  /** Gives the messages that were queued, which the run would have taken and now never will. */
  stop(): string[] {
    const queued = this.inbox.value.flatMap((item) =>
      "content" in item && typeof item.content === "string" ? [item.content] : [],
    );
    this.isStopping.value = true;
    void this.finishStopping();
    return queued;
  }

  /** If the session is lost first, it is called again once this page has the conversation back. */
  private async finishStopping(): Promise<void> {
    const { running } = this;
    await running?.root.abort(context).catch(() => {});
    // With the conversation in the browser, the abort succeeds while its cancel still waits for the link.
    if ((await running?.access.env.exists(".", context))?.ok) this.isStopping.value = false;
  }

  /** Starts afresh. What was said stays in storage, but the model no longer sees it. */
  reset(): void {
    void this.attempt(async ({ root, access }) => {
      // It would otherwise wait for the link, and take effect when the user has long gone on.
      const probe = withAbortSignal(AbortSignal.timeout(ANSWER_LIMIT_MS), context);
      if (!this.isConnected.value || !(await access.env.exists(".", probe)).ok) {
        throw new Error("The host cannot be reached just now, so nothing has changed.");
      }
      await root.abort(context);
      await this.setAllowsEdits(root, false);
      await root.reset(undefined, context);
    });
  }

  /** Allows this call, and the edits that follow in this conversation. */
  allowEdits(task: TaskId): void {
    void this.attempt(({ root }) => this.setAllowsEdits(root, true)).then((isSet) => isSet && this.decide(task, true));
  }

  askAboutEdits(): void {
    void this.attempt(({ root }) => this.setAllowsEdits(root, false));
  }

  private async setAllowsEdits(root: Conversation, edits: boolean): Promise<void> {
    await root.commit(async (tx) => void Object.assign(await tx.doc(Allowed, root.id), { edits }), context);
    this.allowsEdits.value = edits;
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
    return this.attempt(({ root }) => this.useModel(root));
  }

  private async useModel(root: Conversation): Promise<void> {
    const chosen = settings.value;
    this.models = await modelsFor(chosen, keyOf(chosen).key);
    const model = this.models.getModel(chosen.provider, chosen.model);
    this.contextTokens.value = model?.contextWindow;
    const compaction = model ? compactionFor(model) : null;
    await root.configure({ model: { provider: chosen.provider, modelId: chosen.model }, compaction }, context);
  }

  private async own(access: Access, signal: AbortSignal, onReady: () => void): Promise<void> {
    this.followConnection(access, signal);
    // A host that cannot store a conversation has no host tools, or the token does not allow them.
    const tools = access.place === "host" ? [searchTool(access), ...backgroundTools(access, this.workspace.root)] : [];
    this.registry.install(defineExtension({ name: "ide.tools", tools }));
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
      this.running = running;
      if (this.isStopping.value) void this.finishStopping();
      this.allowsEdits.value = (await running.harness.snapshot(Allowed, running.root.id, context))?.edits === true;
      this.reportChangedFiles(running.root, signal);
      running.harness.resume();
      onReady();
      const failed = running.harness.closed.then((end) => end.kind === "failed" && Promise.reject(end.error));
      await Promise.race([stopped, failed]);
    } finally {
      const running = await opening?.catch(() => undefined);
      if (this.running === running) this.running = undefined;
      await running?.harness.close(context).catch(() => {});
    }
  }

  private followConnection({ connection }: Access, signal: AbortSignal): void {
    const update = () => {
      this.isConnected.value = connection.state.status === "connected";
    };
    signal.addEventListener("abort", connection.onStateChange(update));
    update();
  }

  /** Adds an entry after each run that has changed files, however the run has ended. */
  private reportChangedFiles(root: Conversation, signal: AbortSignal): void {
    const isRunning = computed(() => this.live.value.run !== undefined);
    if (isRunning.value) this.changedFiles.joinRun();
    const report = async () => {
      const data = await this.changedFiles.take();
      if (data) await root.submit({ type: "write", entry: { kind: ChangedFilesEntry.kind, data } }, context);
    };
    // A storage that fails is reported by the harness.
    const dispose = effect(() => void (isRunning.value || report().catch(() => {})));
    signal.addEventListener("abort", dispose);
  }

  private async openHarness(storage: Storage, access: Access): Promise<Running> {
    const harness = await Harness.open(
      storage,
      {
        models: () => this.models,
        registry: this.registry,
        env: () => access.env,
        telemetry: this.workspace.recorder,
        // One at a time, so that the user is asked about each in the order in which it will run.
        settings: { toolExecution: "sequential", restartLimit: RESTART_LIMIT },
        onReport: ({ kind, error }) => console.warn(`agent: ${kind}`, error),
      },
      context,
    );
    return { harness, root: await harness.root(context), access };
  }

  private async showNewest(access: Access, signal: AbortSignal): Promise<void> {
    // A stop that was still on its way is not this page's to finish any more.
    [this.isStopping.value, this.isConnected.value] = [false, true];
    const options = { models: this.models, registry: this.registry, readOnly: true };
    const harness = await Harness.open(await access.open(), options, context);
    const root = await harness.conversation(ROOT_CONVERSATION_ID, context);
    const watch = await root?.watch(context, this.transcript.resume);
    if (root && watch && !signal.aborted) this.show({ harness, root }, this.transcript.merge(watch.value));
    else await harness.close(context);
  }

  private show(source: Opened, view: TranscriptView): void {
    void this.shown?.harness.close(context).catch(() => {});
    this.shown = source;
    this.view.value = view;
  }

  private async attempt(action: (running: Running) => Promise<unknown>): Promise<boolean> {
    const { running } = this;
    try {
      if (!running) throw new Error("This page is not running the conversation just now.");
      await action(running);
      return true;
    } catch (error) {
      // The harness knows only that its storage has failed.
      const wasCutOff = running?.access.connection.state.status === "closed";
      toast(wasCutOff ? CUT_OFF : `The agent cannot do that. ${explain(error)}`);
      return false;
    }
  }
}
