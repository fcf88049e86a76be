/** The tabs, and the file or diff of the active one. */
import {
  cursorCharLeft,
  cursorCharRight,
  cursorLineDown,
  cursorLineUp,
  indentWithTab,
  redo,
  undo,
} from "@codemirror/commands";
import { openSearchPanel } from "@codemirror/search";
import { type EditorView, runScopeHandlers } from "@codemirror/view";
import { ArrowDown, ArrowLeft, ArrowRight, ArrowUp, FileDiff, Redo2, TextSearch, Undo2 } from "lucide-preact";
import { DiffView } from "../git/diff-view.tsx";
import { commandsOf } from "../shell/commands.ts";
import { useIde } from "../shell/ide.ts";
import { IconButton } from "../ui/controls.tsx";
import { type Key, KeyRow } from "../ui/key-row.tsx";
import { TabStrip } from "../ui/tab-strip.tsx";
import { baseName, parentOf, visible } from "../workspace/paths.ts";
import { DocumentView } from "./document-view.tsx";
import "./editor.css";
import type { Tab } from "./editors.ts";

const ids = new WeakMap<Tab, string>();
let serial = 0;
/** A tab's path is no key: a rename changes it. */
const idOf = (tab: Tab) => ids.get(tab) ?? (ids.set(tab, String(++serial)).get(tab) as string);

export function EditorPane() {
  const { editors, workspace } = useIde();
  const [tabs, active, document] = [editors.tabs.value, editors.active.value, editors.document.value];
  const view = document?.buffer.value?.view;
  if (!active) return <Welcome />;

  const items = tabs.map((tab) => {
    const name = baseName(tab.path);
    const twin = tabs.some((other) => other.path !== tab.path && baseName(other.path) === name);
    const versions: Tab[] = editors.documents.value.filter(({ path }) => path === tab.path);
    const folder = twin ? visible(baseName(parentOf(tab.path))) : undefined;
    const fileDetail = versions.length > 1 ? `version ${versions.indexOf(tab) + 1}` : folder;
    return {
      key: idOf(tab),
      name: visible(name),
      title: workspace.label(tab.path),
      detail: tab.kind === "diff" ? (tab.staged ? "staged" : "diff") : fileDetail,
      icon: tab.kind === "diff" ? FileDiff : undefined,
      active: tab === active,
      unsaved: tab.kind === "file" && tab.dirty.value,
      select: () => editors.focus(tab),
      close: () => editors.close(tab),
    };
  });
  return (
    <>
      <div class="bar tabs">
        <TabStrip label="Open files" tabs={items} />
        {view && <IconButton icon={TextSearch} label="Find and replace" onClick={() => openSearchPanel(view)} />}
        {view && (
          <button
            type="button"
            class={`button save ${document.dirty.value ? "primary" : ""}`}
            disabled={!document.dirty.value || document.copy.saving.value}
            onMouseDown={(event) => event.preventDefault()}
            onClick={() => editors.save()}
          >
            {document.copy.saving.value ? "Saving…" : document.dirty.value ? "Save" : "Saved"}
          </button>
        )}
      </div>
      {tabs.map((tab) => (
        <div key={idOf(tab)} class="column" hidden={tab !== active}>
          {tab.kind === "file" ? <DocumentView document={tab} /> : tab === active && <DiffView diff={tab} />}
        </div>
      ))}
      {view && <KeyRow label="Editor keys" keys={keysOf(view)} />}
    </>
  );
}

function keysOf(view: EditorView): Key[] {
  const pressEscape = () => runScopeHandlers(view, new KeyboardEvent("keydown", { key: "Escape" }), "editor");
  const type = (text: string) =>
    view.dispatch(view.state.replaceSelection(text), { userEvent: "input.type", scrollIntoView: true });
  return [
    { label: "Esc", press: pressEscape },
    { label: "Tab", press: () => indentWithTab.run?.(view) },
    { label: "Left", icon: ArrowLeft, press: () => cursorCharLeft(view) },
    { label: "Down", icon: ArrowDown, press: () => cursorLineDown(view) },
    { label: "Up", icon: ArrowUp, press: () => cursorLineUp(view) },
    { label: "Right", icon: ArrowRight, press: () => cursorCharRight(view) },
    { label: "Undo", icon: Undo2, press: () => undo(view) },
    { label: "Redo", icon: Redo2, press: () => redo(view) },
    ...[..."{}()[];=\"'`<>/_|"].map((symbol) => ({ label: symbol, press: () => type(symbol) })),
  ];
}

function Welcome() {
  const offered = commandsOf(useIde()).filter((command) => command.starter);
  return (
    <div class="empty">
      <img src="icon.svg" alt="" width="44" height="44" />
      <div class="starters">
        {offered.map((command) => (
          <button key={command.label} type="button" class="row" onClick={command.run}>
            <command.icon />
            <span class="grow">{command.label}</span>
            <kbd>{command.keys}</kbd>
          </button>
        ))}
      </div>
    </div>
  );
}
