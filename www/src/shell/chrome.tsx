/** The bars around the panes: the title above, and on a phone the way between panes below. */
import {
  ChevronDown,
  EllipsisVertical,
  FileCode,
  Files,
  Globe,
  PanelBottom,
  PanelLeft,
  Search,
  Sparkles,
  SquareTerminal,
} from "lucide-preact";
import { pickFolder } from "../files/folder-picker.tsx";
import { quickOpen } from "../files/quick-open.tsx";
import { StartedPorts } from "../preview/preview-pane.tsx";
import { phone } from "../ui/appearance.ts";
import { IconButton } from "../ui/controls.tsx";
import { below, showMenu } from "../ui/menu.tsx";
import { commandsOf } from "./commands.ts";
import { useIde } from "./ide.ts";
import { showChord } from "./keys.ts";

export function TitleBar() {
  const ide = useIde();
  const { workspace, panes } = ide;
  const menu = ({ currentTarget }: MouseEvent) =>
    showMenu(
      "Menu",
      below(currentTarget),
      commandsOf(ide).filter(({ inMenu }) => inMenu),
    );
  return (
    <header class="title-bar">
      <h1>
        <button type="button" title={`${workspace.root}: open another folder`} onClick={() => pickFolder(workspace)}>
          <img src="icon.svg" alt="" width="20" height="20" />
          <span class="clip">{workspace.name}</span>
          <span class="clip muted">{workspace.session.login.target}</span>
          <ChevronDown />
        </button>
      </h1>
      {!phone.value && (
        <button type="button" class="go-to-file" onClick={() => quickOpen(ide)}>
          <Search /> <span class="grow">Go to file</span> <kbd>{showChord("Mod+P")}</kbd>
        </button>
      )}
      <div class="title-actions">
        <StartedPorts />
        {phone.value ? (
          <IconButton icon={Search} label="Go to file" onClick={() => quickOpen(ide)} />
        ) : (
          <>
            <IconButton
              icon={PanelLeft}
              label="Sidebar"
              pressed={panes.shows("side")}
              onClick={() => panes.toggle("side")}
            />
            <IconButton
              icon={PanelBottom}
              label="Panel"
              pressed={panes.shows("panel")}
              onClick={() => panes.toggle("panel")}
            />
            <IconButton
              icon={Globe}
              label="Ports and preview"
              pressed={panes.shows("preview")}
              onClick={() => panes.toggle("preview")}
            />
            <button
              type="button"
              class="icon-button labelled"
              aria-pressed={panes.shows("agent")}
              onClick={() => panes.toggle("agent")}
            >
              <Sparkles /> Agent <AgentDot />
            </button>
          </>
        )}
        <IconButton icon={EllipsisVertical} label="Menu" onClick={menu} />
      </div>
    </header>
  );
}

const STOPS = [
  ["side", "Files", Files],
  ["editor", "Editor", FileCode],
  ["panel", "Terminal", SquareTerminal],
  ["preview", "Preview", Globe],
  ["agent", "Agent", Sparkles],
] as const;

export function PhoneNavigation() {
  const { panes, editors } = useIde();
  const unsaved = editors.documents.value.some((document) => document.dirty.value);
  return (
    <nav class="phone-navigation" aria-label="Panes">
      {STOPS.map(([pane, name, Icon]) => (
        <button
          key={pane}
          type="button"
          aria-current={panes.shows(pane)}
          onClick={() => (pane === "panel" ? panes.show("terminal") : panes.showPane(pane))}
        >
          <Icon />
          {name}
          {pane === "editor" && unsaved && <span class="unsaved" role="img" aria-label="unsaved" />}
          {pane === "agent" && <AgentDot />}
        </button>
      ))}
    </nav>
  );
}

function AgentDot() {
  const state = useIde().agentState.value;
  if (state === "idle") return null;
  return <span class={`unsaved ${state}`} role="img" aria-label={state === "asking" ? "needs approval" : "working"} />;
}
