/** The transfers under way. */
import { X } from "lucide-preact";
import { useIde } from "../shell/ide.ts";
import { IconButton } from "../ui/controls.tsx";
import { bytes } from "../ui/format.ts";

export function TransfersView() {
  return (
    <>
      {useIde().transfers.running.value.map(({ id, title, done, total, cancel }) => (
        <div key={id} class="bar transfer">
          <span class="clip">{title}</span>
          <progress class="grow" aria-label={title} value={done.value} max={Math.max(total.value, 1)} />
          <span class="muted small">
            {bytes(done.value)} of {bytes(total.value)}
          </span>
          <IconButton icon={X} label={`Cancel: ${title}`} onClick={cancel} />
        </div>
      ))}
    </>
  );
}
