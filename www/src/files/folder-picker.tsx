/** Chooses a folder of the host, to work in or to move something to. */
import { useSignal } from "@preact/signals";
import { CornerLeftUp, Folder, FolderInput } from "lucide-preact";
import { useEffect } from "preact/hooks";
import { showDialog } from "../ui/dialog.tsx";
import { type Choice, Picker } from "../ui/picker.tsx";
import { explain } from "../workspace/errors.ts";
import { baseName, join, parentOf, visible } from "../workspace/paths.ts";
import type { Workspace } from "../workspace/workspace.ts";

const SHOWN = 200;

interface FolderQuestion {
  title: string;
  /** Stands before the folder's name in the choice that takes it. */
  action: string;
  start: string;
}

export async function pickFolder(workspace: Workspace): Promise<void> {
  const path = await chooseFolder(workspace, { title: "Open folder", action: "Open", start: workspace.root });
  if (path !== undefined) workspace.session.openFolder(path);
}

/** Gives the path as the user typed it, which may start with `~` or hold `..`. */
export function chooseFolder(workspace: Workspace, question: FolderQuestion): Promise<string | undefined> {
  return showDialog<string>(question.title, (close) => <FolderPicker {...{ workspace, question, close }} />, "picker");
}

function FolderPicker({
  workspace,
  question,
  close,
}: {
  workspace: Workspace;
  question: FolderQuestion;
  close(path?: string): void;
}) {
  const query = useSignal(join(question.start, ""));
  const listed = useSignal<{ typed: string; path?: string; names?: string[]; problem?: string }>();
  const typed = query.value.slice(0, query.value.lastIndexOf("/") + 1) || "~/";
  const start = query.value.slice(query.value.lastIndexOf("/") + 1).toLowerCase();

  useEffect(() => {
    const abort = new AbortController();
    const { env, root } = workspace;
    const path = /^(~|\w:)?\//.test(typed) ? typed : join(root, typed);
    void workspace
      .act(`List ${visible(typed)}`, (context) => env.listDir(path, context), abort.signal)
      .then((result) => {
        if (abort.signal.aborted) return;
        listed.value = result.ok
          ? { typed, path, names: result.value.filter(({ kind }) => kind !== "file").map(({ name }) => name) }
          : { typed, problem: explain(result.error) };
      });
    return () => abort.abort();
  }, [workspace, typed, listed]);

  const now = listed.value?.typed === typed ? listed.value : undefined;
  const row = (key: string, Icon: typeof Folder, text: string, pick: () => void): Choice => ({
    key,
    pick,
    content: (
      <>
        <Icon />
        <span class="clip">{visible(text)}</span>
      </>
    ),
  });
  const goTo = (path: string) => () => {
    query.value = join(path, "");
  };
  const choices = (now?.names ?? [])
    .filter((name) => name.toLowerCase().startsWith(start) && (start !== "" || !name.startsWith(".")))
    .slice(0, SHOWN)
    .map((name) => row(name, Folder, name, goTo(typed + name)));
  if (now?.path && start === "") {
    const parent = parentOf(typed.slice(0, -1));
    if (parent) choices.unshift(row("..", CornerLeftUp, "Parent folder", goTo(parent)));
    choices.unshift(
      row(".", FolderInput, `${question.action} ${baseName(typed.slice(0, -1)) || typed}`, () => close(now.path)),
    );
  }
  const note = now ? (now.problem ?? (choices.length === 0 ? "No folder matches." : undefined)) : "Listing…";
  return <Picker label="Folder" pending={!now} {...{ query, choices, note, close }} />;
}
