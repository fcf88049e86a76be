/** One file's diff. Only the patch crosses the link, however large the file is. */
import { useSignal } from "@preact/signals";
import { Check, TriangleAlert } from "lucide-preact";
import { useEffect } from "preact/hooks";
import { useIde } from "../shell/ide.ts";
import { Button, Empty } from "../ui/controls.tsx";
import { Patch, type PatchLine, parsePatch } from "../ui/patch.tsx";
import { explain } from "../workspace/errors.ts";
import type { Diff } from "./diff.ts";

export function DiffView({ diff: { path } }: { diff: Diff }) {
  const { git, editors, workspace } = useIde();
  const result = useSignal<{ lines: PatchLine[] } | { problem: string }>();
  const status = git.status.value;

  useEffect(() => {
    if (status.kind === "loading") return;
    const abort = new AbortController();
    git.diff(path, abort.signal).then(
      ({ stdout, stderr, exitCode }) => {
        const lines = parsePatch(stdout);
        if (exitCode === undefined) lines.unshift({ kind: "note", text: "This diff is too long to show whole." });
        result.value = exitCode && !stdout && stderr ? { problem: stderr } : { lines };
      },
      (error) => {
        if (!abort.signal.aborted) result.value = { problem: explain(error) };
      },
    );
    return () => abort.abort();
  }, [git, path, status, result]);

  if (!result.value) return <Empty title="Comparing…" />;
  if ("problem" in result.value) {
    return (
      <Empty icon={TriangleAlert} title="Cannot show this diff">
        <p>{result.value.problem}</p>
      </Empty>
    );
  }
  const { lines } = result.value;
  const total = (kind: PatchLine["kind"]) => lines.filter((line) => line.kind === kind).length;
  const line = lines.find(({ kind }) => kind === "added" || kind === "removed")?.number ?? 1;
  return (
    <>
      <div class="bar diff-bar">
        <span class="clip muted">{workspace.label(path)}</span>
        <span class="git-A">+{total("added")}</span>
        <span class="git-D grow">−{total("removed")}</span>
        {git.marks.value.get(path) !== "D" && <Button onClick={() => editors.open(path, { line })}>Edit</Button>}
      </div>
      {lines.length === 0 ? (
        <Empty icon={Check} title="No line differs from the last commit" />
      ) : (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it.
        <section class="scroll" tabIndex={0} aria-label="Diff">
          <Patch lines={lines} />
        </section>
      )}
    </>
  );
}
