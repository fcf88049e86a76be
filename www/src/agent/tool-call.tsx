/** One tool call: what it asks for, the user's decision, and its output or its diff. */
import type { Message, ToolCall, ToolResultMessage } from "@earendil-works/pi-ai";
import type { ToolSlot } from "@earendil-works/pi-durable";
import {
  Check,
  CircleAlert,
  FilePen,
  FilePlus,
  FileText,
  Search,
  SquareArrowOutUpRight,
  Terminal,
  Wrench,
} from "lucide-preact";
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { useIde } from "../shell/ide.ts";
import { Button, IconButton, Spinner } from "../ui/controls.tsx";
import { Patch, type PatchLine, parsePatch } from "../ui/patch.tsx";
import { join, visible } from "../workspace/paths.ts";
import type { Agent } from "./agent.ts";
import { Approval } from "./approval.tsx";
import { EDITING_TOOLS } from "./extensions/approvals.ts";
import { plainOutput } from "./plain-output.ts";
import { proposedChange, statedChange } from "./proposed-change.ts";
import { field, pathOfCall } from "./tool-arguments.ts";

const TOOLS = new Map([
  ["bash", { verb: "Run", icon: Terminal }],
  ["background", { verb: "Start", icon: Terminal }],
  ["search", { verb: "Search", icon: Search }],
  ["terminal_output", { verb: "Read terminal", icon: Terminal }],
  ["terminal_close", { verb: "Close terminal", icon: Terminal }],
  ["read", { verb: "Read", icon: FileText }],
  ["edit", { verb: "Edit", icon: FilePen }],
  ["write", { verb: "Write", icon: FilePlus }],
]);

/** What the harness adds to a result for the model, such as an exit code. */
const REMARKS = /<harness>\n((?:(?!<harness>).)*)\n<\/harness>$/s;

export function textOf(content: Message["content"]): string {
  return typeof content === "string"
    ? content
    : content.map((block) => ("text" in block ? block.text : `[${block.type}]`)).join("\n");
}

/** For a call that waits for approval, undefined until the file has been compared. */
function useChange(call: ToolCall, result: ToolResultMessage | undefined, isAsking: boolean): PatchLine[] | undefined {
  const { workspace } = useIde();
  const [proposed, setProposed] = useState<PatchLine[]>();
  const compares = isAsking && EDITING_TOOLS.includes(call.name);
  useEffect(() => void (compares && proposedChange(workspace, call).then(setProposed)), [compares]);
  const stated = useMemo(() => {
    const patch = field(result?.details, "patch");
    return patch ? parsePatch(patch) : statedChange(call);
  }, [call, result]);
  return compares || call.name === "write" ? (proposed ?? (compares ? undefined : stated)) : stated;
}

interface ToolCallProps {
  agent: Agent;
  call: ToolCall;
  result?: ToolResultMessage;
  slot?: ToolSlot;
}

/** Its path, or else its text. The tools ignore fields that are not theirs, so such a field must not stand in. */
function subjectOf(call: ToolCall): [path: string, text: string] {
  if (call.name === "bash" || call.name === "background") return ["", field(call.arguments, "command")];
  if (call.name === "search") return ["", field(call.arguments, "pattern")];
  return call.name.startsWith("terminal_") ? ["", String(call.arguments.terminal)] : [pathOfCall(call), ""];
}

export function ToolCallView({ agent, call, result, slot }: ToolCallProps) {
  const { editors, workspace, previews } = useIde();
  const { verb, icon: Icon } = TOOLS.get(call.name) ?? { verb: call.name, icon: Wrench };
  const [path, command] = subjectOf(call);
  const asking = slot?.status === "sleeping" ? slot.taskId : undefined;
  const loaded = useChange(call, result, asking !== undefined);
  const change = loaded ?? [];
  const [printed = "", remarks] = result ? textOf(result.content).split(REMARKS) : [slot?.output];
  const output = !path || result?.isError ? plainOutput(printed) : "";
  const { ports = [] } = (call.name === "background" && (result?.details as { ports?: number[] })) || {};
  // What the user is asked to allow is shown whole, even in a shape that we did not expect.
  const unexplained = asking !== undefined && !command && loaded?.every(({ kind }) => kind === "note");

  const open = () => {
    const line = change.find(({ kind }) => kind === "added")?.number;
    editors.open(
      /^(~|\w:)?\//.test(path) ? path : join(workspace.root, path.replace(/^\.\//, "")),
      line ? { line } : undefined,
    );
  };
  return (
    <article class={`tool ${asking === undefined ? "" : "asking"}`} aria-label={`${verb} ${visible(path || command)}`}>
      <header>
        <Icon />
        <span class="muted">{verb}</span>
        <code class="grow">
          {command ? command.split("\n").map(visible).join("\n") : path && workspace.label(path)}
        </code>
        {path && result && !result.isError && (
          <IconButton icon={SquareArrowOutUpRight} label={`Open ${workspace.label(path)}`} onClick={open} />
        )}
        {result?.isError && <CircleAlert class="error-text" role="img" aria-hidden={false} aria-label="failed" />}
        {result && !result.isError && !path && <Check class="git-A" role="img" aria-hidden={false} aria-label="done" />}
        {slot?.status === "running" && <Spinner />}
      </header>
      {change.length > 0 && !result?.isError && (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it.
        <div class="tool-body" tabIndex={0}>
          <Patch lines={change} whole={asking !== undefined} />
        </div>
      )}
      {unexplained && <Output text={JSON.stringify(call.arguments, null, 2)} />}
      {output && <Output text={output} />}
      {remarks && <p class="tool-remarks muted small">{remarks.replace(/^\[\w+\] /gm, "")}</p>}
      {ports.length > 0 && (
        <div class="actions">
          {ports.map((port) => (
            <Button key={port} onClick={() => previews.showInPane({ port, path: "/" })}>
              Preview port {port}
            </Button>
          ))}
        </div>
      )}
      {asking !== undefined && loaded && agent.isOwner.value && (
        <Approval agent={agent} task={asking} isEdit={EDITING_TOOLS.includes(call.name) && !agent.allowsEdits.value} />
      )}
    </article>
  );
}

/** Scrolled to its end, where a command's news is. */
function Output({ text }: { text: string }) {
  const ref = useRef<HTMLPreElement>(null);
  useLayoutEffect(() => {
    if (ref.current && text) ref.current.scrollTop = ref.current.scrollHeight;
  }, [text]);
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it.
    <pre ref={ref} class="tool-body" tabIndex={0}>
      {text}
    </pre>
  );
}
