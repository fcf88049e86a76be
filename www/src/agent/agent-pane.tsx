/** The agent's pane: the conversation and the field to write in, or how to get a model. */
import { computed, effect, useSignal } from "@preact/signals";
import { ArrowUp, Settings2, Sparkles, Square, SquarePen, TriangleAlert } from "lucide-preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { type Ide, useIde } from "../shell/ide.ts";
import { Text } from "../storage/formats.ts";
import { stored } from "../storage/stored.ts";
import { touch } from "../ui/appearance.ts";
import { Button, Empty, IconButton, Notice, Spinner } from "../ui/controls.tsx";
import { confirm } from "../ui/dialog.tsx";
import "./agent.css";
import { Agent } from "./agent.ts";
import { ConversationView } from "./conversation-view.tsx";
import { asksFirst, hasModel, settings } from "./model/settings.ts";
import { SettingsForm } from "./model/settings-form.tsx";
import { ContextGauge, RunStatus } from "./run-status.tsx";

export function AgentPane() {
  const ide = useIde();
  const editing = useSignal(false);
  const [agent] = useState(() => startAgent(ide));
  const ready = hasModel();

  const edit = (now: boolean) => () => {
    editing.value = now;
  };
  function onSaved() {
    if (agent.isOwner.value) void agent.configure();
    else agent.attachment.open(usualClaim());
    editing.value = false;
  }

  return (
    <>
      <div class="bar tabs agent-bar">
        <span class="clip view-title">{ready ? settings.value.model : "Agent"}</span>
        <span class="clip grow muted small">{spent(agent)}</span>
        <ContextGauge agent={agent} />
        {agent.isOwner.value && (
          <IconButton icon={SquarePen} label="New conversation" onClick={() => startAfresh(agent)} />
        )}
        <IconButton icon={Settings2} label="Model settings" pressed={editing.value} onClick={edit(!editing.value)} />
      </div>
      {editing.value ? (
        <SettingsForm onSaved={onSaved} onCancel={edit(false)} />
      ) : (
        <Body agent={agent} onSetModel={edit(true)} />
      )}
    </>
  );
}

async function startAfresh(agent: Agent): Promise<void> {
  const text = "The agent is still working. This stops it, and ends the command that it is running.";
  if (!agent.live.value.run || (await confirm("Start a new conversation?", text, "Stop and start anew"))) agent.reset();
}

/** Without a model the page only views, so a run that waits in storage is not spent on a missing key. */
const usualClaim = () => (hasModel() ? "ifFree" : "never");

function startAgent({ workspace, agentState }: Ide): Agent {
  const agent = new Agent(workspace);
  agent.attachment.open(usualClaim());
  // Letting go at once saves the next device a tap.
  addEventListener("pagehide", () => agent.attachment.close());
  addEventListener("pageshow", ({ persisted }) => persisted && agent.attachment.open(usualClaim()));

  const finishedTools = computed(() => agent.live.value.tools?.filter(({ status }) => status === "done").length ?? 0);
  finishedTools.subscribe(() => workspace.activity.value++);
  effect(() => {
    const { run, tools } = agent.live.value;
    agentState.value = tools?.some(({ status }) => status === "sleeping") ? "asking" : run ? "working" : "idle";
  });
  return agent;
}

function Body({ agent, onSetModel }: { agent: Agent; onSetModel(): void }) {
  const state = agent.attachment.state.value;
  if (!hasModel() && !agent.view.value?.items.length) {
    return (
      <Empty icon={Sparkles} title={settings.value.model ? "The model needs its API key" : "No model is set"}>
        <p>
          The agent runs in this page, and reads, edits and runs commands on the host. Give it your provider's API key,
          or the URL of any OpenAI-compatible server.
        </p>
        <Button tone="primary" onClick={onSetModel}>
          Set a model
        </Button>
      </Empty>
    );
  }
  if (state.kind === "inAnotherTab") {
    return (
      <Empty icon={TriangleAlert} title="The agent is not available">
        <p>This folder's agent is open in another tab. Close that tab to go on here.</p>
      </Empty>
    );
  }
  return (
    <>
      {agent.view.value ? <ConversationView agent={agent} /> : <div class="grow" />}
      {(state.kind === "owner" || state.kind === "viewer" || agent.isStopping.value) && <RunStatus agent={agent} />}
      {state.kind === "owner" && agent.allowsEdits.value && asksFirst.value && (
        <div class="agent-status small">
          <p class="grow muted">Edits in this folder are allowed.</p>
          <Button onClick={() => agent.askAboutEdits()}>Ask again</Button>
        </div>
      )}
      {state.kind === "owner" ? <Composer agent={agent} /> : <NotOwner agent={agent} onSetModel={onSetModel} />}
    </>
  );
}

/** Stands in for the field to write in, and says why there is none. */
function NotOwner({ agent: { attachment }, onSetModel }: { agent: Agent; onSetModel(): void }) {
  const state = attachment.state.value;
  if (state.kind === "failed") {
    return (
      <Notice tone="error" actions={<Button onClick={() => attachment.open(usualClaim())}>Try again</Button>}>
        {`The conversation cannot be opened or saved. ${state.reason}`}
      </Notice>
    );
  }
  if (state.kind !== "viewer") {
    return (
      <p class="agent-status working muted" role="status">
        <Spinner />{" "}
        {state.kind === "reconnecting" ? "Reconnecting. A running command goes on." : "Opening the conversation…"}
      </p>
    );
  }
  return (
    <div class="agent-status" role="status">
      <p class="grow">
        {state.hasOwner
          ? "Another device or tab is running this conversation."
          : "No device is running this conversation."}
      </p>
      <Button tone="primary" onClick={hasModel() ? () => attachment.open("always") : onSetModel}>
        {hasModel() ? "Take over" : "Set a model"}
      </Button>
    </div>
  );
}

/** Over all of this folder's conversations. */
function spent({ usage }: Agent): string {
  const tokens = usage.value.reduce((sum, each) => sum + each.totalTokens, 0);
  const cost = usage.value.reduce((sum, each) => sum + each.cost.total, 0);
  if (tokens === 0) return "";
  return `${tokens.toLocaleString("en", { notation: "compact" })} tokens${cost > 0 ? ` · $${cost.toFixed(2)}` : ""}`;
}

function Composer({ agent }: { agent: Agent }) {
  const { workspace } = useIde();
  const [text] = useState(() => stored("sessionStorage", `prompt/${workspace.key}`, Text, ""));
  const field = useRef<HTMLTextAreaElement>(null);
  const busy = agent.live.value.run !== undefined;
  const empty = text.value.trim() === "";

  useLayoutEffect(() => {
    if (!field.current) return;
    field.current.style.height = "";
    if (text.value) field.current.style.height = `${field.current.scrollHeight}px`;
  }, [text.value]);

  async function send(event: Event) {
    event.preventDefault();
    const content = text.value.trim();
    if (content === "") return;
    text.value = "";
    if (!(await agent.send(content))) text.value ||= content;
  }

  function stop() {
    text.value = [...agent.stop(), text.value].filter(Boolean).join("\n\n");
  }

  return (
    <form class="composer" onSubmit={send}>
      <textarea
        ref={field}
        rows={1}
        aria-label="Message to the agent"
        placeholder={busy ? "Add to what it is doing" : "Ask for a change"}
        value={text.value}
        onInput={(event) => {
          text.value = event.currentTarget.value;
        }}
        onKeyDown={(event) => {
          // A phone's Enter is its only way to a new line.
          if (event.key === "Enter" && !event.shiftKey && !event.isComposing && !touch.value) void send(event);
        }}
      />
      {busy && <IconButton icon={Square} label="Stop" disabled={agent.isStopping.value} onClick={stop} />}
      <button type="submit" class="icon-button send" aria-label="Send" title="Send" disabled={empty}>
        <ArrowUp />
      </button>
    </form>
  );
}
