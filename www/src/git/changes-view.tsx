/** The files that differ from the last commit. */
import { useSignal } from "@preact/signals";
import { Check, GitBranch, RefreshCw } from "lucide-preact";
import { FileLabel } from "../files/file-icon.tsx";
import { useIde } from "../shell/ide.ts";
import { Empty, IconButton, Notice } from "../ui/controls.tsx";
import { RowList } from "../ui/row-list.tsx";
import { relativeTo } from "../workspace/paths.ts";
import { GitMark } from "./git-mark.tsx";

export function ChangesView() {
  const { git, editors, workspace } = useIde();
  const cursor = useSignal<string>();
  const status = git.status.value;
  return (
    <div class="column">
      <div class="bar">
        <span class="grow clip view-title">{status.kind === "ready" ? `On ${status.branch}` : "Changes"}</span>
        <IconButton icon={RefreshCw} label="Refresh changes" onClick={git.refresh} />
      </div>
      {status.kind === "loading" && <Empty title="Asking git…" />}
      {status.kind === "none" && (
        <Empty icon={GitBranch} title="No changes to show">
          <p>{status.reason}</p>
        </Empty>
      )}
      {status.kind === "ready" && status.truncated && (
        <Notice tone="warning">There are too many to list them all.</Notice>
      )}
      {status.kind === "ready" && status.changes.length === 0 && <Empty icon={Check} title="Nothing has changed" />}
      {git.changes.value.length > 0 && (
        <RowList
          label="Changed files"
          role="listbox"
          rows={git.changes.value}
          cursor={cursor}
          onActivate={({ key }) => editors.openDiff(key)}
        >
          {({ key, status }) => (
            <>
              <FileLabel path={relativeTo(workspace.root, key)} />
              <GitMark status={status} />
            </>
          )}
        </RowList>
      )}
    </div>
  );
}
