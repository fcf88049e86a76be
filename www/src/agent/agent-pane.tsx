/** The agent's pane: the conversation and the field to write in, or how to get a model. */
import { useSignal } from "@preact/signals";
import { ArrowUp, Settings2, Sparkles, Square, SquarePen, TriangleAlert } from "lucide-preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { useIde } from "../shell/ide.ts";
import { Text } from "../storage/formats.ts";
import { stored } from "../storage/stored.ts";
import { touch } from "../ui/appearance.ts";
import { Button, Empty, IconButton } from "../ui/controls.tsx";
import "./agent.css";
import { Agent } from "./agent.ts";
import { ConversationView } from "./conversation-view.tsx";
import { hasModel, settings } from "./settings.ts";
import { SettingsForm } from "./settings-form.tsx";

export function AgentPane() {
  const ide = useIde();
  const editing = useSignal(false);
  const ready = hasModel();
  // Without a model there is no harness, so a run that waits in storage is not spent on a missing key.
  const started = useRef<Agent | undefined>(undefined);
  if (ready) started.current ??= new Agent(ide);
  const agent = started.current;

  const edit = (now: boolean) => () => {
    editing.value = now;
  };
  function onSaved() {
    void agent?.configure();
    editing.value = false;
  }

  let body = <Empty title="Opening the conversation…" />;
  if (editing.value) body = <SettingsForm onSaved={onSaved} onCancel={edit(false)} />;
  else if (!ready || !agent) {
    body = (
      <Empty icon={Sparkles} title={settings.value.model ? "The model needs its API key" : "No model is set"}>
        <p>
          The agent runs in this page, and reads, edits and runs commands on the host. Give it your provider's API key,
          or the URL of any OpenAI-compatible server.
        </p>
        <Button tone="primary" onClick={edit(true)}>
          Set a model
        </Button>
      </Empty>
    );
  } else if (agent.problem.value) {
    body = (
      <Empty icon={TriangleAlert} title="The agent is not available">
        <p>{agent.problem.value}</p>
      </Empty>
    );
  } else if (agent.view.value) {
    body = (
      <>
        <ConversationView agent={agent} />
        <Composer agent={agent} />
      </>
    );
  }

  return (
    <>
      <div class="bar tabs agent-bar">
        <span class="clip view-title">{ready ? settings.value.model : "Agent"}</span>
        <span class="clip grow muted small">{agent && spent(agent)}</span>
        {agent && <IconButton icon={SquarePen} label="New conversation" onClick={() => agent.reset()} />}
        <IconButton icon={Settings2} label="Model settings" pressed={editing.value} onClick={edit(!editing.value)} />
      </div>
      {body}
    </>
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
      {busy && <IconButton icon={Square} label="Stop" onClick={() => agent.stop()} />}
      <button type="submit" class="icon-button send" aria-label="Send" title="Send" disabled={empty}>
        <ArrowUp />
      </button>
    </form>
  );
}
