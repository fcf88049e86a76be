/** One file's diff. Only the patch crosses the link, however large the file is. */
import { useSignal } from "@preact/signals";
import { Check, FolderGit2, TriangleAlert } from "lucide-preact";
import { useEffect, useMemo, useRef } from "preact/hooks";
import { useIde } from "../shell/ide.ts";
import { Button, Empty } from "../ui/controls.tsx";
import { Patch, type PatchLine } from "../ui/patch.tsx";
import { coalesce } from "../workspace/timing.ts";
import { type Diff, type DiffResult, readDiff } from "./diff.ts";
import type { Change } from "./status.ts";

export function DiffView({ diff: { path, staged } }: { diff: Diff }) {
  const { git, panes, editors, workspace } = useIde();
  const shown = panes.shows("editor");
  useEffect(() => (shown ? git.watch.hold() : undefined), [git, shown]);
  if (git.status.value.kind === "loading") return <Empty title="Comparing…" />;

  // Once the file has been staged or unstaged whole, the tab shows that side instead of nothing.
  const ofFile = git.changes.value.filter((change) => change.path === path);
  const change = ofFile.find(({ group }) => (group === "staged") === staged) ?? ofFile[0];
  if (!change) return <Empty icon={Check} title="No line differs from the last commit" />;
  if (change.group === "conflicts") {
    return (
      <Empty icon={TriangleAlert} title="This file is in conflict">
        <Button onClick={() => editors.open(path)}>Edit</Button>
      </Empty>
    );
  }
  if (change.status === "U" && change.isRepository) {
    return (
      <Empty icon={FolderGit2} title="This folder is a repository of its own">
        <Button onClick={() => workspace.session.openFolder(path)}>Work in this folder</Button>
      </Empty>
    );
  }
  if (path.includes("\ufffd"))
    return <Empty icon={TriangleAlert} title="This name is not UTF-8. Use the terminal for its diff" />;
  return <ChangeView key={change.group} change={change} />;
}

function ChangeView({ change }: { change: Change }) {
  const { git, gitOperations, editors, workspace } = useIde();
  const result = useSignal<DiffResult>();
  const name = workspace.label(change.path);
  const revision = git.revision.value;

  // One request at a time, and none is aborted for a newer one: during a build, no diff would ever arrive.
  const latest = useRef(change);
  latest.current = change;
  const abort = useMemo(() => new AbortController(), []);
  const load = useMemo(
    () =>
      coalesce(async () => {
        result.value = await readDiff(workspace, latest.current, abort.signal);
      }),
    [workspace, abort, result],
  );
  useEffect(() => void load(), [load, revision]);
  useEffect(() => () => abort.abort(), [abort]);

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
        <span class="clip muted">{name}</span>
        <span class="git-A">+{total("added")}</span>
        <span class="git-D grow">−{total("removed")}</span>
        {change.status !== "D" && !change.isRepository && (
          <Button onClick={() => editors.open(change.path, { line })}>Edit</Button>
        )}
        {change.group === "staged" ? (
          <Button onClick={() => gitOperations.unstage([change])}>Unstage</Button>
        ) : (
          <Button onClick={() => gitOperations.stage([change])}>Stage</Button>
        )}
      </div>
      {lines.length === 0 ? (
        <Empty icon={Check} title="Git shows no line that differs" />
      ) : (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it.
        <section class="scroll" tabIndex={0} aria-label="Diff">
          <Patch lines={lines} />
        </section>
      )}
    </>
  );
}
