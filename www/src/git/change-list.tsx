/** The changed files in their groups, each with what can be done to it. */
import { useComputed, useSignal } from "@preact/signals";
import { Minus, Plus, Undo2 } from "lucide-preact";
import { FileLabel } from "../files/file-icon.tsx";
import { useIde } from "../shell/ide.ts";
import { IconButton } from "../ui/controls.tsx";
import { RowList } from "../ui/row-list.tsx";
import { baseName, parentOf, relativeTo, visible } from "../workspace/paths.ts";
import { GitMark } from "./git-mark.tsx";
import { type Change, STATUS_NAMES } from "./status.ts";

const STAGE = { verb: "Stage", icon: Plus, operation: "stage", key: "s" } as const;
const UNSTAGE = { verb: "Unstage", icon: Minus, operation: "unstage", key: "u" } as const;
const DISCARD = { verb: "Discard", icon: Undo2, operation: "discard", key: "Delete" } as const;

const GROUPS = {
  conflicts: { title: "Conflicts", actions: [{ ...STAGE, verb: "Mark as resolved:" }] },
  staged: { title: "Staged", actions: [UNSTAGE] },
  unstaged: { title: "Not staged", actions: [DISCARD, STAGE] },
};

interface Row {
  key: string;
  group: Change["group"];
  /** What the row's actions apply to. */
  changes: Change[];
  /** Absent for the heading of a group. */
  file?: Change;
}

function spokenName({ path, status }: Change, root: string): string {
  return [baseName(path), parentOf(relativeTo(root, path)), STATUS_NAMES[status]]
    .filter(Boolean)
    .map(visible)
    .join(" ");
}

export function ChangeList() {
  const { git, gitOperations, editors, workspace } = useIde();
  const cursor = useSignal<string>();
  const rows = useComputed(() =>
    (Object.keys(GROUPS) as Change["group"][]).flatMap((group): Row[] => {
      const changes = git.changes.value.filter((change) => change.group === group);
      const files = changes.map((file) => ({ key: `${group} ${file.path}`, group, changes: [file], file }));
      return files.length > 0 ? [{ key: group, group, changes }, ...files] : [];
    }),
  );

  function open({ file }: Row) {
    if (file?.group === "conflicts") editors.open(file.path);
    else if (file) editors.openDiff(file.path, file.group === "staged");
  }
  function onKey(event: KeyboardEvent, { group, changes }: Row) {
    const action = GROUPS[group].actions.find(({ key }) => key === event.key && !event.ctrlKey && !event.metaKey);
    if (action) void gitOperations[action.operation](changes);
    return action !== undefined;
  }
  const attributes = ({ file, group, changes }: Row) => ({
    class: `row with-actions ${file ? "" : "change-group"}`,
    "aria-level": file ? 2 : 1,
    title: file ? `${workspace.label(file.path)} ${STATUS_NAMES[file.status]}` : GROUPS[group].title,
    // Voice control needs the name to have the words that show, in their order.
    "aria-label": file ? spokenName(file, workspace.root) : `${GROUPS[group].title} ${changes.length}`,
  });

  return (
    <RowList label="Changed files" role="tree" rows={rows.value} onActivate={open} {...{ cursor, onKey, attributes }}>
      {({ file, group, changes }) => (
        <>
          {file ? (
            <FileLabel path={relativeTo(workspace.root, file.path) || baseName(file.path)} />
          ) : (
            <span class="grow clip">
              {GROUPS[group].title} <span class="muted small">{changes.length}</span>
            </span>
          )}
          {GROUPS[group].actions.map(({ verb, icon, operation }) => (
            <IconButton
              key={verb}
              icon={icon}
              label={`${verb} ${file ? visible(baseName(file.path)) : "all"}`}
              tabIndex={-1}
              onClick={(event) => {
                event.stopPropagation();
                void gitOperations[operation](changes);
              }}
            />
          ))}
          {file ? <GitMark status={file.status} /> : <span class="git-mark" />}
        </>
      )}
    </RowList>
  );
}
