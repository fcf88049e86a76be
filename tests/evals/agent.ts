/** One prompt to a real Pi Durable agent with the coding tools, and what it did and spent. */
import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
import type { Api, AssistantMessage, Model, Usage } from "@earendil-works/pi-ai";
import type { Models } from "@earendil-works/pi-ai/models";
import {
  type Conversation,
  type Cursor,
  createRegistry,
  defineExtension,
  type EntryRecord,
  Harness,
  hook,
  MemoryStorage,
  ToolTask,
} from "@earendil-works/pi-durable";
import { CodingTools } from "@earendil-works/pi-durable/tools";
import { compactionFor } from "../../www/src/agent/model/context-size.ts";
import type { OpenArm } from "./arms/arm.ts";
import type { Limits } from "./plan.ts";
import type { Measures, Observed } from "./results.ts";

export interface Task {
  models: Models;
  model: Model<Api>;
  limits: Limits;
  instructions: string;
  prompt: string;
}

export interface Work {
  answer: string;
  transcript: EntryRecord[];
  measures: Measures;
  limit?: Observed["limit"];
  /** The model or the harness failed, which says nothing about the arm. */
  error?: string;
}

export async function runAgent(arm: OpenArm, { models, model, limits, instructions, prompt }: Task): Promise<Work> {
  const registry = createRegistry();
  registry.install(CodingTools);
  const hooks = [hook(ToolTask, { beforeTool: () => void arm.beforeTool?.() })];
  registry.install(defineExtension({ name: "faults", hooks }));
  const harness = await Harness.open(new MemoryStorage(), { models, registry, env: () => arm.env }, context);
  let timer: NodeJS.Timeout | undefined;
  try {
    const agent = {
      model: { provider: model.provider, modelId: model.id },
      instructions,
      maxTurns: limits.turns,
      compaction: compactionFor(model),
    };
    const root = await harness.root(context, { agent });
    const began = performance.now();
    const submission = await root.submit({ type: "input", content: prompt }, context);
    // An abort that fails has failed the harness, and the wait below reports that.
    timer = setTimeout(() => root.abort(context).catch(() => {}), limits.seconds * 1000);
    const { status, reason, detail } = await submission.wait(context);
    const seconds = (performance.now() - began) / 1000;

    const transcript = await entriesOf(root);
    const replies = transcript.flatMap((entry) => entry.model ?? []).filter((message) => message.role === "assistant");
    const toolCalls = replies.flatMap((reply) => reply.content).filter((part) => part.type === "toolCall").length;
    const spent = spentOn(model, Object.values((await harness.usage(context)).models));
    const work = { answer: "", transcript, measures: { ...spent, toolCalls, seconds } };
    if (status === "done") return { ...work, answer: textOf(replies.at(-1)) };
    if (reason === "turn_limit") return { ...work, limit: "turns" };
    if (reason === "aborted") return { ...work, limit: "seconds" };
    return { ...work, error: detail === undefined ? reason : `${reason}: ${JSON.stringify(detail)}` };
  } finally {
    clearTimeout(timer);
    await harness.close(context);
  }
}

/** pi-ai gives zero for tokens that a provider did not count, and for the cost of a model that has no price. */
function spentOn(model: Model<Api>, usages: Usage[]): Measures {
  const tokens = usages.reduce((sum, usage) => sum + usage.totalTokens, 0);
  const cost = usages.reduce((sum, usage) => sum + usage.cost.total, 0);
  const isPriced = tokens > 0 && model.cost.input + model.cost.output > 0;
  return { ...(tokens > 0 && { tokens }), ...((cost > 0 || isPriced) && { cost }) };
}

async function entriesOf(conversation: Conversation): Promise<EntryRecord[]> {
  const entries: EntryRecord[] = [];
  let cursor: Cursor | undefined;
  do {
    const page = await conversation.entries({ order: "ascending" }, 500, cursor, context);
    entries.push(...page.items);
    cursor = page.next;
  } while (cursor !== undefined);
  return entries;
}

function textOf(message: AssistantMessage | undefined): string {
  return (message?.content ?? []).map((part) => (part.type === "text" ? part.text : "")).join("");
}
