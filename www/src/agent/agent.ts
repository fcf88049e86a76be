/** A Pi Durable harness in the page: one conversation for each workspace, stored in IndexedDB. */
import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
import type { Models } from "@earendil-works/pi-ai/models";
import {
  type Conversation,
  ConversationTranscript,
  createRegistry,
  Harness,
  type InboxState,
  type LiveState,
  type TaskId,
  type TranscriptView,
  type UsageState,
} from "@earendil-works/pi-durable";
import { IndexedDbStorage } from "@earendil-works/pi-durable/storage/indexeddb";
import { CodingTools } from "@earendil-works/pi-durable/tools";
import { computed, effect, signal } from "@preact/signals";
import type { Ide } from "../shell/ide.ts";
import { PREFIX } from "../storage/formats.ts";
import { HANDOVER_MS, holdLock } from "../storage/locks.ts";
import { toast } from "../ui/toast.tsx";
import { explain } from "../workspace/errors.ts";
import { approvals, DECISION_KEY, Decision, Prompt } from "./extensions.ts";
import { modelsFor } from "./providers.ts";
import { keyOf, settings } from "./settings.ts";

interface Running {
  harness: Harness;
  root: Conversation;
  transcript: ConversationTranscript;
}

export class Agent {
  readonly view = signal<TranscriptView>();
  /** Why there is no conversation to show. */
  readonly problem = signal<string>();
  readonly live = computed(() => (this.view.value?.docs["pi.live"] ?? {}) as LiveState);
  readonly inbox = computed(() => (this.view.value?.docs["pi.inbox"] as InboxState | undefined)?.items ?? []);
  readonly usage = computed(() =>
    Object.values((this.view.value?.docs["pi.usage"] as UsageState | undefined)?.models ?? {}),
  );
  private readonly registry = createRegistry();
  private readonly running: Promise<Running>;
  private models?: Models;

  constructor(private readonly ide: Ide) {
    for (const extension of [CodingTools, Prompt, approvals()]) this.registry.install(extension);
    this.running = this.open();
    this.running.catch((error) => this.fail(error));

    const finishedTools = computed(() => this.live.value.tools?.filter(({ status }) => status === "done").length ?? 0);
    finishedTools.subscribe(() => ide.workspace.activity.value++);
    effect(() => {
      const { run, tools } = this.live.value;
      ide.agentState.value = tools?.some(({ status }) => status === "sleeping") ? "asking" : run ? "working" : "idle";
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
  loadMore(): void {
    void this.attempt(async ({ transcript }) => {
      const gap = this.view.value?.items.findLast((item) => item.kind === "gap");
      this.view.value = await (gap ? transcript.fillGap(gap, context) : transcript.loadEarlier(context));
    });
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

  private async open(): Promise<Running> {
    const { workspace } = this.ide;
    const name = `agent/${workspace.key}`;
    if (!(await holdLock(name, HANDOVER_MS))) {
      this.problem.value = "This folder's agent is open in another tab. Close that tab to go on here.";
      await holdLock(name);
      this.problem.value = undefined;
    }
    this.models = await modelsFor(settings.value, keyOf(settings.value).key);
    const harness = await Harness.open(
      await IndexedDbStorage.open(PREFIX + name),
      {
        models: () => this.models as Models,
        registry: this.registry,
        env: () => workspace.env,
        telemetry: workspace.recorder,
        // One at a time, so that the user is asked about each in the order in which it will run.
        settings: { toolExecution: "sequential" },
        onReport: ({ kind, error }) => console.warn(`agent: ${kind}`, error),
      },
      context,
    );
    void harness.closed.then((end) => end.kind === "failed" && this.fail(end.error));

    const root = await harness.root(context);
    await this.useModel(root);
    const transcript = new ConversationTranscript((query, limit, inner) =>
      root.entries(query, limit, undefined, inner),
    );
    const watch = await root.watch(context);
    this.view.value = transcript.merge(watch.value);
    watch.start(async (call) => {
      if (call.kind === "value") this.view.value = transcript.merge(call.value);
    });
    harness.resume();
    return { harness, root, transcript };
  }

  private fail(error: unknown): void {
    this.problem.value = `${explain(error)} Reload the page to try again.`;
  }

  private async attempt(action: (running: Running) => Promise<unknown>): Promise<boolean> {
    try {
      await action(await this.running);
      return true;
    } catch (error) {
      toast(`The agent cannot do that. ${explain(error)}`);
      return false;
    }
  }
}
