/** The branch, the commit message and the list of changes. */
import { ArrowDownToLine, ArrowUpFromLine, Check, GitBranch, X } from "lucide-preact";
import { useEffect } from "preact/hooks";
import { useIde } from "../shell/ide.ts";
import { Button, Empty, IconButton, Notice, Spinner } from "../ui/controls.tsx";
import { pickBranch } from "./branch-picker.tsx";
import { ChangeList } from "./change-list.tsx";
import type { Report } from "./status.ts";

export function ChangesView() {
  const { git, panes } = useIde();
  const status = git.status.value;
  const shown = panes.shows("side") && panes.layout.value.side === "changes";
  useEffect(() => (shown ? git.watch.hold() : undefined), [git, shown]);

  if (status.kind === "loading") return <Empty title="Asking git…" />;
  if (status.kind === "none") {
    return (
      <>
        <Progress />
        <Empty icon={GitBranch} title="No changes to show">
          <p>{status.reason}</p>
        </Empty>
      </>
    );
  }
  return (
    <div class="column">
      <BranchBar report={status} />
      <CommitForm />
      {status.truncated && <Notice tone="warning">There are too many to list them all.</Notice>}
      {status.changes.length === 0 ? <Empty icon={Check} title="Nothing has changed" /> : <ChangeList />}
      {/* Below the list, so that its rows do not move under a finger. */}
      <Progress />
    </div>
  );
}

function BranchBar({ report: { branch, upstream, ahead, behind } }: { report: Report }) {
  const { gitOperations: operations } = useIde();
  const disabled = operations.running.value !== undefined;
  return (
    <div class="bar branch-bar">
      <button
        type="button"
        class="branch-button grow"
        aria-label={`Switch branch: on ${branch}`}
        onClick={() => pickBranch(operations)}
      >
        <GitBranch />
        <span class="clip">{branch}</span>
      </button>
      <button
        type="button"
        class="icon-button labelled"
        title={upstream && `From ${upstream}`}
        disabled={disabled}
        onClick={() => operations.pull()}
      >
        <ArrowDownToLine /> Pull {behind || ""}
      </button>
      <button
        type="button"
        class="icon-button labelled"
        title={upstream && `To ${upstream}`}
        disabled={disabled}
        onClick={() => operations.push()}
      >
        <ArrowUpFromLine /> Push {ahead || ""}
      </button>
    </div>
  );
}

function CommitForm() {
  const { gitOperations: operations } = useIde();
  const { message } = operations;
  const ready = message.value.trim() !== "" && operations.running.value?.title !== "Commit";
  return (
    <div class="commit-form">
      <textarea
        aria-label="Commit message"
        placeholder="Commit message"
        rows={2}
        value={message.value}
        onInput={(event) => {
          message.value = event.currentTarget.value;
        }}
        onKeyDown={({ key, ctrlKey, metaKey }) =>
          key === "Enter" && (ctrlKey || metaKey) && ready && operations.commit()
        }
      />
      <button type="button" class="button primary" disabled={!ready} onClick={() => operations.commit()}>
        Commit
      </button>
    </div>
  );
}

/** The operation under way, or the failure of the last. */
function Progress() {
  const { running, failure } = useIde().gitOperations;
  if (failure.value) {
    const dismiss = () => {
      failure.value = undefined;
    };
    return (
      <div class="notice error" role="alert">
        <strong class="grow">{failure.value.title} failed</strong>
        <IconButton icon={X} label="Dismiss" onClick={dismiss} />
        {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it. */}
        <pre class="program-words" tabIndex={0}>
          {failure.value.words}
        </pre>
      </div>
    );
  }
  if (!running.value) return null;
  return (
    <div class="bar git-running" role="status">
      <Spinner />
      <span class="grow">{running.value.title}…</span>
      {running.value.cancel && <Button onClick={running.value.cancel}>Cancel</Button>}
    </div>
  );
}
