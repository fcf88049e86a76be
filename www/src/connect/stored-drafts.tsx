/** The unsaved text that this browser holds, to read and copy while the page cannot connect. */
import { useEffect, useState } from "preact/hooks";
import { draftsOfAllWorkspaces } from "../storage/drafts.ts";
import { visible } from "../workspace/paths.ts";

export function StoredDrafts() {
  const [drafts, setDrafts] = useState<Awaited<ReturnType<typeof draftsOfAllWorkspaces>>>([]);
  // Without IndexedDB there is nothing to show.
  useEffect(() => void draftsOfAllWorkspaces().then(setDrafts, () => {}), []);
  if (drafts.length === 0) return null;
  return (
    <section class="stack stored-drafts" aria-label="Unsaved text">
      <h2>Unsaved text</h2>
      <p class="muted small">It is kept on this device. You can save it once you are connected.</p>
      {drafts.map(({ key, target, path, content }) => (
        <Draft key={key} name={`${target}: ${visible(path)}`} content={content} />
      ))}
    </section>
  );
}

/** A text can have many megabytes, so it is laid out only when it is opened. */
function Draft({ name, content }: { name: string; content: string }) {
  const [isOpen, setOpen] = useState(false);
  return (
    <details onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>{name}</summary>
      {isOpen && <textarea readOnly rows={12} aria-label={`Unsaved text of ${name}`} value={content} />}
    </details>
  );
}
