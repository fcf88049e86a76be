/** One line that says what the agent is doing or waiting for, and a gauge of how full the model's context is. */
import { CompactionEntry, ResetEntry } from "@earendil-works/pi-durable";
import { useEffect, useMemo, useState } from "preact/hooks";
import { Spinner } from "../ui/controls.tsx";
import type { Agent } from "./agent.ts";
import { explainModelError } from "./model/problems.ts";

/** A wait shows its length from here on. */
const LONG_WAIT_SECONDS = 5;

export function RunStatus({ agent }: { agent: Agent }) {
  const activity = activityOf(agent);
  const since = useMemo(() => Date.now(), [activity?.text]);
  const [, redraw] = useState(0);
  const isActive = activity !== undefined;
  useEffect(() => {
    const timer = isActive ? setInterval(() => redraw(Date.now()), 1000) : undefined;
    return () => clearInterval(timer);
  }, [isActive]);
  if (!activity) return null;

  const seconds = Math.round(activity.until ? (activity.until - Date.now()) / 1000 : (Date.now() - since) / 1000);
  const time = activity.until ? `in ${Math.max(0, seconds)} s` : seconds >= LONG_WAIT_SECONDS && `${seconds} s`;
  return (
    <p class="run-status working muted">
      <Spinner />
      <span>
        <span role="status">{activity.text}</span> {time}
      </span>
    </p>
  );
}

function activityOf(agent: Agent): { text: string; until?: number } | undefined {
  const { run, generation, tools, compactions } = agent.live.value;
  const isOffline = !agent.isConnected.value;
  if (agent.isStopping.value) {
    return { text: isOffline ? "It will stop once the connection is back. Until then a command goes on." : "Stopping" };
  }
  if (!run && !compactions?.length) return undefined;
  if (isOffline) return { text: "Waiting for the connection to come back" };
  const state = agent.attachment.state.value;
  if (state.kind === "viewer" && !state.hasOwner) return { text: "Paused until a device takes it over" };
  const summary = compactions?.find(({ blocking }) => blocking || !run);
  const retry = summary?.retry ?? generation?.retry;
  if (retry) return { text: `${explainModelError(retry.error)} Trying again`, until: retry.at };
  if (summary) return { text: "Summarising earlier messages" };
  const tool = tools?.find(({ status }) => status !== "done");
  if (tool?.status === "sleeping") return { text: "Waiting for your approval" };
  if (tool) return { text: ["bash", "background"].includes(tool.name) ? "Running a command" : `Running ${tool.name}` };
  return { text: generation?.message?.content.length ? "Answering" : "Waiting for the model" };
}

/** By the provider's count for the last answer. After a summary it is unknown until the next one. */
export function ContextGauge({ agent }: { agent: Agent }) {
  const size = agent.contextTokens.value;
  const entries = (agent.view.value?.items ?? []).flatMap((item) => (item.kind === "entry" ? [item.entry] : []));
  const tokensOf = ({ model }: (typeof entries)[number]) =>
    model?.[0]?.role === "assistant" ? model[0].usage.totalTokens : 0;
  const last = entries.findLast((entry) => tokensOf(entry) > 0 || CompactionEntry.is(entry) || ResetEntry.is(entry));
  const used = last ? tokensOf(last) : 0;
  if (!size || !used) return null;
  const title = `The context holds ${used.toLocaleString("en")} of ${size.toLocaleString("en")} tokens`;
  return (
    <span class="context-gauge muted small" title={title}>
      <meter aria-label="Context" value={used} max={size} /> {Math.round((100 * used) / size)}%
    </span>
  );
}
