/** Opens a file by a few letters of its path; `name:12` goes to a line, and `>` lists commands. */
import { useSignal } from "@preact/signals";
import fuzzysort from "fuzzysort";
import { useEffect } from "preact/hooks";
import { commandsOf } from "../shell/commands.ts";
import type { Ide } from "../shell/ide.ts";
import { showDialog } from "../ui/dialog.tsx";
import { type Choice, Picker } from "../ui/picker.tsx";
import { isWithin, relativeTo, resolve, withSlashes } from "../workspace/paths.ts";
import { FileLabel } from "./file-icon.tsx";
import { LISTING } from "./file-index.ts";

const SHOWN = 50;

export async function quickOpen(ide: Ide, initial = ""): Promise<void> {
  const run = await showDialog<() => unknown>(
    "Quick open",
    (close) => <QuickOpen {...{ ide, initial, close }} />,
    "picker",
  );
  run?.();
}

function QuickOpen({ ide, initial, close }: { ide: Ide; initial: string; close(run?: () => unknown): void }) {
  const query = useSignal(initial);
  const commands = query.value.startsWith(">");
  useEffect(() => {
    if (!commands) void ide.index.refresh();
  }, [ide, commands]);

  const choices = commands ? findCommands(ide, query.value.slice(1).trim()) : findFiles(ide, query.value.trim());
  const note = (!commands && ide.index.note.value) || (choices.length === 0 ? "Nothing matches." : undefined);
  // The first list has not been asked for yet when the dialog is first drawn.
  const { paths, listing, note: listNote } = ide.index;
  const isFirstList = !paths.value && listNote.value === LISTING;
  const pending = !commands && (isFirstList || (listing.value && choices.length === 0));
  return (
    <Picker
      label="File or command"
      placeholder="File name, or > for commands"
      choices={choices.map((choice) => ({ ...choice, pick: () => close(choice.pick) }))}
      {...{ query, note, pending, close }}
    />
  );
}

function findCommands(ide: Ide, query: string): Choice[] {
  const all = commandsOf(ide);
  const found = query
    ? fuzzysort.go(query, all, { key: "label", limit: 0, threshold: 0.3 }).map(({ obj }) => obj)
    : all;
  return found.map((command) => ({
    key: command.label,
    pick: command.run,
    content: (
      <>
        <command.icon />
        <span class="clip grow">{command.label}</span>
        {command.keys && <kbd>{command.keys}</kbd>}
      </>
    ),
  }));
}

function findFiles({ workspace: { root, session }, editors, index }: Ide, query: string): Choice[] {
  const [, name = "", line] = /^(.*?)(?::(\d*)(?::\d*)?)?$/s.exec(query) ?? [];
  const choice = (path: string, marks?: readonly number[]): Choice => ({
    key: path,
    content: <FileLabel path={path} marks={marks} />,
    pick: () => editors.open(resolve(root, path), line ? { line: Number(line) } : undefined),
  });
  if (name) {
    const typed = withSlashes(name, session.windows);
    const isPath = /^(\.\.?|\w:)?\//.test(typed);
    const path = isPath ? relativeTo(root, resolve(root, typed)) : typed;
    const found = fuzzysort.go(path, index.searchable.value, { limit: SHOWN, threshold: 0 });
    const others = found.filter(({ target }) => target !== path).map(({ target, indexes }) => choice(target, indexes));
    // A path opens even if it is not listed, as an ignored file is not, unless it is only the start of one that is.
    const paths = index.paths.value ?? [];
    const isWhole = paths.includes(path) || (isPath && !paths.some((listed) => listed.startsWith(path)));
    return isWhole ? [choice(path), ...others] : others;
  }
  const open = [editors.active.value, ...editors.tabs.value].flatMap((tab) =>
    tab && isWithin(tab.path, root) ? [relativeTo(root, tab.path)] : [],
  );
  return [...new Set([...open, ...(index.paths.value?.slice(0, SHOWN) ?? [])])].map((path) => choice(path));
}
