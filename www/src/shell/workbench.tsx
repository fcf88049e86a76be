/** Lays out the panes. One that has been shown stays mounted, so hiding it loses nothing. */
import { ChartNoAxesGantt, Plus, SquareTerminal } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { CallsView } from "../calls/calls-view.tsx";
import type { FolderSession } from "../connect/session.ts";
import { EditorPane } from "../editor/editor-pane.tsx";
import { FilesView } from "../files/files-view.tsx";
import { TransfersView } from "../files/transfers-view.tsx";
import { ChangesView } from "../git/changes-view.tsx";
import { PreviewPane } from "../preview/preview-pane.tsx";
import { SearchView } from "../search/search-view.tsx";
import { phone } from "../ui/appearance.ts";
import { Empty, IconButton } from "../ui/controls.tsx";
import { lazy } from "../ui/lazy.tsx";
import { TabStrip } from "../ui/tab-strip.tsx";
import { PhoneNavigation, TitleBar } from "./chrome.tsx";
import { commandsOf } from "./commands.ts";
import { ConnectionNotice } from "./connection-notice.tsx";
import { createIde, type Ide, IdeContext, useIde } from "./ide.ts";
import { focusPane, listenForKeys } from "./keys.ts";
import type { Closable } from "./panes.ts";
import { Splitter } from "./splitter.tsx";
import { StatusBar } from "./status-bar.tsx";
import "./workbench.css";

const TerminalView = lazy(async () => (await import("../terminal/terminal-view.tsx")).TerminalView);
const AgentPane = lazy(async () => (await import("../agent/agent-pane.tsx")).AgentPane);

const CLOSABLE: Closable[] = ["side", "panel", "preview", "agent"];

export function Workbench({ session }: { session: FolderSession }) {
  const [ide, setIde] = useState<Ide>();
  useEffect(() => void createIde(session).then(setIde), [session]);
  useLayoutEffect(() => ide && listenForKeys(() => commandsOf(ide), ide.panes), [ide]);
  // Now, while the link is known to work.
  useEffect(TerminalView.preload, []);
  if (!ide) return <Empty title="Loading…" />;

  const { panes } = ide;
  const { open } = panes.layout.value;
  const edge = (pane: Closable) => !phone.value && open[pane] && <Splitter pane={pane} />;
  return (
    <IdeContext.Provider value={ide}>
      <div class="workbench">
        <TitleBar />
        <ConnectionNotice />
        <main style={Object.fromEntries(CLOSABLE.map((pane) => [`--${pane}`, `${panes.size(pane)}px`]))}>
          <section id="side" class="column" aria-label="Sidebar" hidden={!panes.shows("side")}>
            <Sidebar />
          </section>
          {edge("side")}
          <div class="column centre" hidden={!panes.shows("editor") && !panes.shows("panel")}>
            <section id="editor" class="column" aria-label="Editor" hidden={!panes.shows("editor")}>
              <EditorPane />
            </section>
            {edge("panel")}
            <section id="panel" class="column" aria-label="Panel" hidden={!panes.shows("panel")}>
              <Panel />
            </section>
          </div>
          {edge("preview")}
          <section id="preview" class="column" aria-label="Preview" hidden={!panes.shows("preview")}>
            <Kept shown={panes.shows("preview")}>
              <PreviewPane />
            </Kept>
          </section>
          {edge("agent")}
          <section id="agent" class="column" aria-label="Agent" hidden={!panes.shows("agent")}>
            {/* On a phone too it loads while hidden, to go on with a run that a reload cut short. */}
            <Kept shown={open.agent || panes.shows("agent")}>
              <AgentPane />
            </Kept>
          </section>
        </main>
        <TransfersView />
        <StatusBar />
        {phone.value && <PhoneNavigation />}
      </div>
    </IdeContext.Provider>
  );
}

/** Mounts its children when they are first shown, and only hides them after that. */
function Kept({ shown, children }: { shown: boolean; children: ComponentChildren }) {
  const mounted = useRef(false);
  mounted.current ||= shown;
  return (
    <div class="column" hidden={!shown}>
      {mounted.current && children}
    </div>
  );
}

const SIDE_VIEWS = [
  ["files", "Files", FilesView],
  ["search", "Search", SearchView],
  ["changes", "Changes", ChangesView],
] as const;

function Sidebar() {
  const { panes, git } = useIde();
  const { side } = panes.layout.value;
  const changes = git.changedFiles.value;
  function show(view: typeof side) {
    panes.show(view);
    if (view === "search") focusPane("side");
    if (view === "changes") void git.refresh();
  }
  return (
    <>
      <nav class="side-tabs" aria-label="Sidebar views">
        {SIDE_VIEWS.map(([view, name]) => (
          <button key={view} type="button" aria-current={view === side} onClick={() => show(view)}>
            {name} {view === "changes" && changes > 0 && <span class="badge">{changes > 999 ? "999+" : changes}</span>}
          </button>
        ))}
      </nav>
      {SIDE_VIEWS.map(([view, , View]) => (
        <Kept key={view} shown={view === side}>
          <View />
        </Kept>
      ))}
    </>
  );
}

function Panel() {
  const { panes, terminals } = useIde();
  const calls = panes.layout.value.panel === "calls";
  const shown = panes.shows("panel");
  const tabs = (terminals.all.value ?? []).map((shell) => ({
    key: shell.name,
    name: `Terminal ${shell.number}`,
    icon: SquareTerminal,
    active: !calls && shell === terminals.active,
    select: () => terminals.focus(shell),
    close: () => terminals.close(shell),
  }));
  return (
    <>
      <div class="bar tabs">
        <TabStrip label="Terminals" tabs={tabs} />
        <IconButton icon={Plus} label="New terminal" onClick={() => terminals.add()} />
        <button
          type="button"
          class="icon-button labelled"
          aria-pressed={calls}
          onClick={() => panes.show(calls ? "terminal" : "calls")}
        >
          <ChartNoAxesGantt /> Calls
        </button>
      </div>
      <Kept shown={shown && !calls}>
        <TerminalView />
      </Kept>
      {shown && calls && <CallsView />}
    </>
  );
}
