/** The buttons under a call that waits for the user. */
import type { TaskId } from "@earendil-works/pi-durable";
import { useEffect, useState } from "preact/hooks";
import { Button } from "../ui/controls.tsx";
import type { Agent } from "./agent.ts";

/** Longer than a double tap, whose second half would otherwise land on the next call's button. */
const SETTLE_MS = 700;

/** Show it only once all that the call would do is on the page. */
export function Approval({ agent, task, isEdit }: { agent: Agent; task: TaskId; isEdit: boolean }) {
  const [isSettled, setSettled] = useState(false);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(true), SETTLE_MS);
    return () => clearTimeout(timer);
  }, []);
  return (
    <div class="actions">
      {isEdit && (
        <Button disabled={!isSettled} onClick={() => agent.allowEdits(task)}>
          Allow all edits
        </Button>
      )}
      <Button disabled={!isSettled} onClick={() => agent.decide(task, false)}>
        Deny
      </Button>
      <Button tone="primary" disabled={!isSettled} onClick={() => agent.decide(task, true)}>
        Allow
      </Button>
    </div>
  );
}
