/** Recent actions, each with its calls as a waterfall on its own time axis. */
import { useSignal } from "@preact/signals";
import { ChartNoAxesGantt, Eraser, Hourglass } from "lucide-preact";
import { useEffect } from "preact/hooks";
import { useIde } from "../shell/ide.ts";
import { Empty, IconButton } from "../ui/controls.tsx";
import { count, duration } from "../ui/format.ts";
import "./calls.css";
import { CAUSES, causesOf, details, verdict } from "./causes.ts";
import type { Action } from "./recorder.ts";

const SLOW_MS = 500;

export function CallsView() {
  const { recorder } = useIde().workspace;
  const onlySlow = useSignal(false);
  const tick = useSignal(0);
  const now = Math.max(tick.value, performance.now());
  const actions = recorder.actions.value.filter(({ start, end }) => !onlySlow.value || (end ?? now) - start >= SLOW_MS);

  const running = recorder.actions.value.some(({ end }) => end === undefined);
  useEffect(() => {
    if (!running) return;
    const timer = setInterval(() => {
      tick.value = performance.now();
    }, 500);
    return () => clearInterval(timer);
  }, [running, tick]);

  const toggle = () => {
    onlySlow.value = !onlySlow.value;
  };
  return (
    <div class="column calls">
      <div class="bar">
        <ul class="legend grow small muted" aria-label="Colours">
          {Object.entries(CAUSES).map(([cause, name]) => (
            <li key={cause}>
              <span class={`cause-${cause}`} /> {name}
            </li>
          ))}
        </ul>
        <IconButton
          icon={Hourglass}
          label={`Only over ${duration(SLOW_MS)}`}
          pressed={onlySlow.value}
          onClick={toggle}
        />
        <IconButton icon={Eraser} label="Clear calls" onClick={() => recorder.clear()} />
      </div>
      {actions.length === 0 ? (
        <Empty icon={ChartNoAxesGantt} title={onlySlow.value ? "Nothing was slow" : "No calls yet"} />
      ) : (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it.
        <ol class="scroll" tabIndex={0} aria-label="Recent calls">
          {actions.map((action) => (
            <Waterfall key={action.id} action={action} now={now} />
          ))}
        </ol>
      )}
    </div>
  );
}

function Waterfall({ action, now }: { action: Action; now: number }) {
  const { calls, start, attributes } = action;
  const total = Math.max(action.end ?? now, ...calls.map((call) => call.end ?? now)) - start;
  const share = (ms: number) => `${(100 * ms) / Math.max(total, 1)}%`;
  // Pi Durable names all its spans alike.
  const title = action.name.startsWith("pi.") ? `Agent: ${attributes["tool.name"] ?? "prepare"}` : action.name;
  return (
    <li>
      <p class="call-head">
        <span class="clip">{title}</span>
        <span class="grow clip muted small">{verdict(calls, now)}</span>
        <span class={total >= SLOW_MS ? "slow" : undefined}>{duration(total)}</span>
      </p>
      {calls.map((call, index) => (
        <div key={index} class="call small">
          <span class={`clip ${call.attributes.outcome === "error" ? "error-text" : ""}`}>
            {call.attributes.operation}
          </span>
          <span class="track">
            <span style={{ width: share(call.start - start) }} />
            {causesOf(call, now).map(
              ([cause, ms], place) =>
                ms > 0 && (
                  <span
                    key={place}
                    class={`cause-${cause}`}
                    title={`${CAUSES[cause]}: ${duration(ms)}`}
                    style={{ width: share(ms) }}
                  />
                ),
            )}
          </span>
          <span class="clip muted">{details(call)}</span>
          <span class="muted">{duration((call.end ?? now) - call.start)}</span>
        </div>
      ))}
      {action.omitted > 0 && <p class="muted small">and {count(action.omitted, "more call")}</p>}
    </li>
  );
}
