/** Short messages about what an action came to. */
import { signal } from "@preact/signals";
import { X } from "lucide-preact";
import { IconButton } from "./controls.tsx";

interface Toast {
  text: string;
  tone: "info" | "error";
}

const MOST = 3;
const INFO_MS = 3000;

const toasts = signal<Toast[]>([]);

/** An error stays until it is dismissed. */
export function toast(text: string, tone: Toast["tone"] = "error"): void {
  const added = { text, tone };
  toasts.value = [...toasts.value.filter((other) => other.text !== text), added].slice(-MOST);
  if (tone === "info") setTimeout(() => dismiss(added), INFO_MS);
}

function dismiss(gone: Toast): void {
  toasts.value = toasts.value.filter((other) => other !== gone);
}

export function Toasts() {
  return (
    <div class="toasts" aria-live="polite">
      {toasts.value.map((each) => (
        <div key={each.text} class={`toast ${each.tone}`} role={each.tone === "error" ? "alert" : "status"}>
          <p>{each.text}</p>
          {each.tone === "error" && <IconButton icon={X} label="Dismiss" onClick={() => dismiss(each)} />}
        </div>
      ))}
    </div>
  );
}
