/** How an answer or a run has ended, where that is not plain from its text, and what it has changed. */
import type { AssistantMessage, Message } from "@earendil-works/pi-ai";
import type { RunFailure } from "@earendil-works/pi-durable";
import { useIde } from "../shell/ide.ts";
import { Button, Notice } from "../ui/controls.tsx";
import { count } from "../ui/format.ts";
import type { Agent } from "./agent.ts";
import { explainModelError } from "./model/problems.ts";

const GO_ON = "Your answer was cut off at its length limit. Go on from there, in smaller steps.";

const REASONS: Partial<Record<RunFailure["reason"], string>> = {
  no_model: "This model is not available. Choose another in the model's settings.",
  interrupted: "The page was closed or reloaded during every attempt to answer.",
  restart_limit: "The work was interrupted too many times.",
  nothing_to_answer: "There is nothing to answer. Send a message.",
};

export function AnswerEnd({ message, isSuperseded }: { message: AssistantMessage; isSuperseded: boolean }) {
  const { stopReason, content } = message;
  if (stopReason === "length") {
    const hasCalls = content.some(({ type }) => type === "toolCall");
    return (
      <p class="divider">
        The answer was cut off at the model's length limit{hasCalls && ", and its calls were not run"}
      </p>
    );
  }
  if (content.length === 0 || (stopReason !== "aborted" && stopReason !== "error")) return null;
  return (
    <p class="divider">
      {isSuperseded ? "An answer was interrupted, and started again" : "The answer was interrupted"}
    </p>
  );
}

/** For a conversation that is idle. `last` is the last thing that was said in it. */
export function RunEnd({ agent, failure, last }: { agent: Agent; failure?: RunFailure; last?: Message }) {
  const mayAct = agent.isOwner.value;
  if (!failure) {
    const isCutOff = last?.role === "assistant" && last.stopReason === "length";
    return isCutOff && mayAct ? <Button onClick={() => agent.send(GO_ON)}>Go on</Button> : null;
  }
  const { reason, detail } = failure;
  if (reason === "reset") return null;
  if (reason === "aborted") return <p class="divider">Stopped</p>;
  return (
    <Notice tone="error" actions={mayAct && <Button onClick={() => agent.retry()}>Try again</Button>}>
      {REASONS[reason] ?? explainModelError(detail ?? `The run has ended: ${reason.replaceAll("_", " ")}`)}
    </Notice>
  );
}

export function ChangedFilesView({ paths, isComplete }: { paths: string[]; isComplete: boolean }) {
  const { workspace, editors } = useIde();
  return (
    <section class="changed-files" aria-label="Changed during this run">
      <p class="muted small">
        {count(paths.length, "file")} changed during this run
        {!isComplete && ". There may be more, which could not be seen"}
      </p>
      <ul>
        {paths.map((path) => (
          <li key={path}>
            <button type="button" onClick={() => editors.open(path)}>
              {workspace.label(path)}
            </button>
          </li>
        ))}
      </ul>
    </section>
  );
}
