/** The transcript, with the answer and the tool calls that are under way. */
import type { AssistantMessage, Message, ToolResultMessage } from "@earendil-works/pi-ai";
import { CompactionEntry, type EntryRecord, ResetEntry, type ToolSlot } from "@earendil-works/pi-durable";
import { useSignal } from "@preact/signals";
import { Sparkles } from "lucide-preact";
import { useEffect, useRef } from "preact/hooks";
import { useIde } from "../shell/ide.ts";
import { Button, Empty, Notice, Spinner } from "../ui/controls.tsx";
import { count } from "../ui/format.ts";
import { Agent } from "./agent.ts";
import { AnswerEnd, ChangedFilesView, RunEnd } from "./endings.tsx";
import { ChangedFilesEntry } from "./extensions/changed-files.ts";
import { Markdown } from "./markdown.tsx";
import { MovedEntry } from "./migration.ts";
import { asksFirst } from "./model/settings.ts";
import { ToolCallView, textOf } from "./tool-call.tsx";

/** Closer to the end than this, the view follows new text. */
const FOLLOW_PX = 48;

export function ConversationView({ agent }: { agent: Agent }) {
  const items = agent.view.value?.items ?? [];
  const { run, generation, tools, runFailure } = agent.live.value;
  const lastReset = items.findLastIndex((item) => item.kind === "entry" && ResetEntry.is(item.entry));
  const resetKey = items[lastReset]?.kind === "entry" ? items[lastReset].entry.id : undefined;
  const shownBefore = useSignal<typeof resetKey>();
  const folded = resetKey !== undefined && shownBefore.value !== resetKey;
  const shown = folded ? items.slice(lastReset + 1) : items;
  const entries = shown.flatMap((item) => (item.kind === "entry" ? [item.entry] : []));
  const results = resultsByAnswer(entries);
  const superseded = supersededAnswers(entries, generation?.message !== undefined);
  const lastAnswer = entries.findLast((entry) => entry.model?.[0]?.role === "assistant");
  const scroller = useFollowing(entries.findLast((entry) => entry.model?.[0]?.role === "user")?.id);

  const unfold = () => {
    shownBefore.value = resetKey;
  };
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it.
    <div ref={scroller} class="scroll" role="log" aria-label="Conversation" aria-busy={run !== undefined} tabIndex={0}>
      <div class="conversation">
        {folded && <Button onClick={unfold}>Show earlier conversations</Button>}
        {entries.length === 0 && (
          <Empty icon={Sparkles} title="What should change?">
            <p>
              The agent reads, edits and runs commands in this folder.
              {asksFirst.value && " It asks you before each command and write."}
            </p>
          </Empty>
        )}
        {shown.map((item) =>
          item.kind === "entry" ? (
            <EntryView
              key={item.entry.id}
              {...{ agent, entry: item.entry, results: results.get(item.entry) }}
              isSuperseded={superseded.has(item.entry)}
              slots={item.entry === lastAnswer ? tools : undefined}
            />
          ) : (
            <Button key={item.kind === "gap" ? `gap-${item.after}` : item.kind} onClick={() => agent.loadMore()}>
              Load more
            </Button>
          ),
        )}
        {generation?.message && <Answer agent={agent} message={generation.message as AssistantMessage} />}
        {agent.inbox.value.map(
          (item) =>
            "content" in item && (
              <p key={item.id} class="said queued">
                {textOf(item.content as Message["content"])}
              </p>
            ),
        )}
        {!run && !agent.isStopping.value && entries.length > 0 && (
          <RunEnd agent={agent} failure={runFailure} last={entries.findLast(isSaid)?.model?.[0]} />
        )}
      </div>
    </div>
  );
}

/** Keeps the end in view while the user is there, and goes there when `turn` changes. */
function useFollowing(turn: unknown) {
  const ref = useRef<HTMLDivElement>(null);
  useEffect(() => {
    const box = ref.current as HTMLElement;
    let [following, top] = [true, 0];
    let asked: HTMLElement | null = null;
    box.onscroll = () => {
      // Content that grows also moves the end away, but only the user scrolls up.
      const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < FOLLOW_PX;
      following = atEnd || (following && box.scrollTop >= top);
      top = box.scrollTop;
    };
    const observer = new ResizeObserver(() => {
      const asking = box.querySelector<HTMLElement>(".tool.asking:has(.actions)");
      const isNew = asking && asking !== asked;
      asked = asking;
      if (following || isNew) box.scrollTop = box.scrollHeight;
      // A call that does not fit is shown from its start, so that nobody allows what they have not passed.
      const hidden = isNew ? box.getBoundingClientRect().top - asking.getBoundingClientRect().top : 0;
      if (hidden <= 0) return;
      box.scrollTop -= hidden;
      [following, top] = [false, box.scrollTop];
    });
    for (const element of [box, ...box.children]) observer.observe(element);
    return () => observer.disconnect();
  }, [turn]);
  return ref;
}

/** Some servers number their calls afresh in each answer, so a result belongs to the answer before it. */
function resultsByAnswer(entries: EntryRecord[]): Map<EntryRecord, ToolResultMessage[]> {
  const results = new Map<EntryRecord, ToolResultMessage[]>();
  let latest: ToolResultMessage[] = [];
  for (const entry of entries) {
    const message = entry.model?.[0];
    if (message?.role === "toolResult") latest.push(message);
    if (message?.role !== "assistant") continue;
    latest = [];
    results.set(entry, latest);
  }
  return results;
}

const isSaid = ({ model }: EntryRecord) => model?.[0] !== undefined && model[0].role !== "system";

/** Answers that broke off and were asked for again. The new attempt starts from the beginning, and takes their place. */
function supersededAnswers(entries: EntryRecord[], isAnswering: boolean): Set<EntryRecord> {
  const said = entries.filter((entry) => isSaid(entry) && !CompactionEntry.is(entry));
  return new Set(
    said.filter((entry, index) => {
      const [message, next] = [entry.model?.[0], said[index + 1]?.model?.[0]];
      const brokeOff = message?.role === "assistant" && ["aborted", "error"].includes(message.stopReason);
      return brokeOff && (next ? next.role === "assistant" : isAnswering);
    }),
  );
}

interface Progress {
  agent: Agent;
  results?: ToolResultMessage[];
  slots?: ToolSlot[];
}

function EntryView({ entry, isSuperseded, ...progress }: Progress & { entry: EntryRecord; isSuperseded: boolean }) {
  const message = entry.model?.[0];
  if (ResetEntry.is(entry)) return <p class="divider">New conversation</p>;
  if (CompactionEntry.is(entry)) return <p class="divider">Earlier messages were summarised for the model</p>;
  if (MovedEntry.is(entry)) return <MovedConversation storage={entry.data.storage} />;
  if (ChangedFilesEntry.is(entry)) return <ChangedFilesView {...entry.data} />;
  if (message?.role === "user") return <p class="said">{textOf(message.content)}</p>;
  if (message?.role !== "assistant") return null;
  return (
    <>
      {!isSuperseded && <Answer message={message} {...progress} />}
      <AnswerEnd message={message} isSuperseded={isSuperseded} />
    </>
  );
}

/** A conversation that came from a browser when the host had one already. It can be read, and not continued. */
function MovedConversation({ storage }: { storage: string }) {
  const { workspace } = useIde();
  const moved = useSignal<Agent>();
  useEffect(() => () => moved.value?.attachment.close(), [moved]);
  function show() {
    moved.value = new Agent(workspace, storage);
    moved.value.attachment.open("never");
  }
  if (!moved.value) return <Button onClick={show}>Show the conversation that a browser had stored</Button>;
  const state = moved.value.attachment.state.value;
  if (state.kind === "failed") return <Notice tone="error">{state.reason}</Notice>;
  return (
    <div class="moved-conversation">
      {moved.value.view.value ? <ConversationView agent={moved.value} /> : <Spinner />}
    </div>
  );
}

function Answer({ agent, message, results, slots }: Progress & { message: AssistantMessage }) {
  // The calls after one that waits for approval would push its buttons off the screen, so they are only counted.
  const askingId = slots?.find(({ status }) => status === "sleeping")?.callId;
  const askingAt = message.content.findIndex((block) => block.type === "toolCall" && block.id === askingId);
  const shown = askingAt === -1 ? message.content : message.content.slice(0, askingAt + 1);
  const later = message.content.slice(shown.length).filter(({ type }) => type === "toolCall").length;
  return (
    <>
      {shown.map((block, index) => {
        if (block.type === "text") return block.text.trim() && <Markdown key={index} text={block.text} />;
        if (block.type === "thinking") {
          return (
            <details key={index} class="thinking muted">
              <summary>Reasoning</summary>
              <p>{block.thinking}</p>
            </details>
          );
        }
        return (
          <ToolCallView
            key={index}
            {...{ agent, call: block }}
            result={results?.find(({ toolCallId }) => toolCallId === block.id)}
            slot={slots?.find(({ callId }) => callId === block.id)}
          />
        );
      })}
      {later > 0 && <p class="divider">{count(later, "more call")} after this one</p>}
    </>
  );
}
