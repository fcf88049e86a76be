/** One tool call: what it asks for, the user's decision, and its output or its diff. */
import type { Message, ToolCall, ToolResultMessage } from "@earendil-works/pi-ai";
import type { ToolSlot } from "@earendil-works/pi-durable";
import {
  Check,
  CircleAlert,
  FilePen,
  FilePlus,
  FileText,
  SquareArrowOutUpRight,
  Terminal,
  Wrench,
} from "lucide-preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { useIde } from "../shell/ide.ts";
import { Button, IconButton, Spinner } from "../ui/controls.tsx";
import { Patch, type PatchLine, parsePatch, replacement } from "../ui/patch.tsx";
import { join, visible } from "../workspace/paths.ts";
import type { Agent } from "./agent.ts";

const TOOLS = new Map([
  ["bash", { verb: "Run", icon: Terminal }],
  ["read", { verb: "Read", icon: FileText }],
  ["edit", { verb: "Edit", icon: FilePen }],
  ["write", { verb: "Write", icon: FilePlus }],
]);

/** Colours and cursor moves, which mean nothing outside a terminal. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: escape sequences begin with one.
const ESCAPES = /\x1b\[[\d;?]*[a-zA-Z]/g;

/** What the harness adds to a result for the model, such as an exit code. */
const REMARKS = /<harness>\n((?:(?!<harness>).)*)\n<\/harness>$/s;

export function textOf(content: Message["content"]): string {
  return typeof content === "string"
    ? content
    : content.map((block) => ("text" in block ? block.text : `[${block.type}]`)).join("\n");
}

/** A model may send anything as an argument. */
function field(from: unknown, name: string): string {
  const value = (from as Record<string, unknown> | null | undefined)?.[name];
  return typeof value === "string" ? value : "";
}

function changeOf({ name, arguments: given }: ToolCall, result?: ToolResultMessage): PatchLine[] {
  if (name === "write") return replacement("", field(given, "content"));
  if (name !== "edit") return [];
  if (field(result?.details, "patch")) return parsePatch(field(result?.details, "patch"));
  return [given, ...(Array.isArray(given.edits) ? given.edits : [])].flatMap((edit) =>
    replacement(field(edit, "oldText"), field(edit, "newText")),
  );
}

interface ToolCallProps {
  agent: Agent;
  call: ToolCall;
  result?: ToolResultMessage;
  slot?: ToolSlot;
}

export function ToolCallView({ agent, call, result, slot }: ToolCallProps) {
  const { editors, workspace } = useIde();
  const { verb, icon: Icon } = TOOLS.get(call.name) ?? { verb: call.name, icon: Wrench };
  // The tools ignore fields that are not theirs, so such a field must not stand in for the real one.
  const [path, command] =
    call.name === "bash" ? ["", field(call.arguments, "command")] : [field(call.arguments, "path"), ""];
  const change = useMemo(() => changeOf(call, result), [call, result]);
  const asking = slot?.status === "sleeping" ? slot.taskId : undefined;
  const [printed = "", remarks] = result ? textOf(result.content).split(REMARKS) : [slot?.output];
  const output = call.name === "bash" || result?.isError ? printed.replace(ESCAPES, "").trimEnd() : "";
  // What the user is asked to allow is shown whole, even in a shape that we did not expect.
  const unexplained = asking !== undefined && !command && change.length === 0;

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
          <Patch lines={change} />
        </div>
      )}
      {unexplained && <Output text={JSON.stringify(call.arguments, null, 2)} />}
      {output && <Output text={output} />}
      {remarks && <p class="tool-remarks muted small">{remarks.replace(/^\[\w+\] /gm, "")}</p>}
      {asking !== undefined && agent.isOwner.value && (
        <div class="actions">
          <Button onClick={() => agent.decide(asking, false)}>Deny</Button>
          <Button tone="primary" onClick={() => agent.decide(asking, true)}>
            Allow
          </Button>
        </div>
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
