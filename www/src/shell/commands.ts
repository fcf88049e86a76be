/** Every command, once: the palette, the menu, the start page and the keys all come from this list. */
import {
  ArrowLeftToLine,
  ArrowRightToLine,
  ChartNoAxesGantt,
  Command as CommandIcon,
  Ear,
  FilePlus,
  FileSearch,
  Files,
  FolderInput,
  GitBranch,
  Globe,
  LogOut,
  Moon,
  PanelLeft,
  Plus,
  RefreshCw,
  Save,
  Search,
  Smartphone,
  Sparkles,
  SquareTerminal,
  Sun,
  SunMoon,
  TextWrap,
  Trash2,
  X,
} from "lucide-preact";
import { unpair } from "../connect/pairing.ts";
import { showPairingLink } from "../connect/pairing-dialog.tsx";
import { createFile } from "../files/actions.ts";
import { pickFolder } from "../files/folder-picker.tsx";
import { quickOpen } from "../files/quick-open.tsx";
import type { Preferences } from "../storage/formats.ts";
import { hasOtherTabs } from "../storage/locks.ts";
import { forgetEverything } from "../storage/stored.ts";
import { dark, preferences, wrap } from "../ui/appearance.ts";
import { confirm } from "../ui/dialog.tsx";
import type { MenuItem } from "../ui/menu.tsx";
import { toast } from "../ui/toast.tsx";
import type { Ide } from "./ide.ts";
import { focusPane, showChord } from "./keys.ts";
import type { View } from "./panes.ts";

export interface Command extends MenuItem {
  /** The first is the one shown. See `chordOf`. */
  chords?: string[];
  /** Offered when no file is open. */
  starter?: boolean;
  inMenu?: boolean;
}

export function commandsOf(ide: Ide): Command[] {
  const { workspace, panes, editors, terminals } = ide;
  const prefer = (change: Partial<Preferences>) => () => {
    preferences.value = { ...preferences.value, ...change };
  };
  const goTo = (view: View) => () => {
    panes.show(view);
    focusPane(panes.layout.value.pane);
  };
  const toggleTerminal = () => (document.activeElement?.closest(".terminals") ? goTo("editor")() : terminals.focus());
  const { screenReader } = preferences.value;

  const commands: Command[] = [
    { label: "Go to file", icon: FileSearch, chords: ["Mod+P"], starter: true, run: () => quickOpen(ide) },
    { label: "Search in files", icon: Search, chords: ["Mod+Shift+F"], starter: true, run: goTo("search") },
    { label: "Terminal", icon: SquareTerminal, chords: ["Ctrl+`"], starter: true, run: toggleTerminal },
    { label: "Agent", icon: Sparkles, chords: ["Mod+Shift+L"], starter: true, run: goTo("agent") },
    { label: "Open folder", icon: FolderInput, starter: true, inMenu: true, run: () => pickFolder(workspace) },
    {
      label: "All commands",
      icon: CommandIcon,
      chords: ["F1", "Mod+Shift+P"],
      starter: true,
      inMenu: true,
      run: () => quickOpen(ide, ">"),
    },
    { label: "Files", icon: Files, chords: ["Mod+Shift+E"], run: goTo("files") },
    { label: "Changes", icon: GitBranch, chords: ["Mod+Shift+U"], run: goTo("changes") },
    { label: "Ports and preview", icon: Globe, inMenu: true, run: goTo("preview") },
    { label: "Open on another device", icon: Smartphone, inMenu: true, run: () => showPairingLink(workspace.session) },
    { label: "Recent calls", icon: ChartNoAxesGantt, inMenu: true, run: goTo("calls") },
    { label: "Save", icon: Save, chords: ["Mod+S"], run: () => editors.save() },
    { label: "New file", icon: FilePlus, run: () => createFile(ide, workspace.root) },
    { label: "Close tab", icon: X, chords: ["Alt+W"], run: () => editors.close() },
    { label: "Next tab", icon: ArrowRightToLine, chords: ["Alt+PageDown"], run: () => editors.cycle(1) },
    { label: "Previous tab", icon: ArrowLeftToLine, chords: ["Alt+PageUp"], run: () => editors.cycle(-1) },
    { label: "New terminal", icon: Plus, chords: ["Ctrl+Shift+`"], run: () => terminals.add() },
    { label: "Show or hide the sidebar", icon: PanelLeft, chords: ["Mod+B"], run: () => panes.toggle("side") },
    { label: "Refresh files", icon: RefreshCw, run: () => ide.watcher.refresh() },
    {
      label: wrap.value ? "Do not wrap lines" : "Wrap lines",
      icon: TextWrap,
      inMenu: true,
      run: prefer({ wrap: !wrap.value }),
    },
    dark.value
      ? { label: "Light theme", icon: Sun, inMenu: true, run: prefer({ theme: "light" }) }
      : { label: "Dark theme", icon: Moon, inMenu: true, run: prefer({ theme: "dark" }) },
    { label: "The system's theme", icon: SunMoon, run: prefer({ theme: "system" }) },
    {
      label: `Turn ${screenReader ? "off" : "on"} the terminal's screen reader mode`,
      icon: Ear,
      run: prefer({ screenReader: !screenReader }),
    },
    { label: "Disconnect", icon: LogOut, inMenu: true, run: () => disconnect(ide) },
    { label: "Forget all that this browser stores", icon: Trash2, danger: true, run: () => forget(ide) },
  ];
  return commands.map((command) => ({ ...command, keys: command.chords?.[0] && showChord(command.chords[0]) }));
}

async function disconnect({ workspace, terminals }: Ide): Promise<void> {
  let effect = "Terminals keep running on the host.";
  if (terminals.all.value?.some((shell) => !shell.isJob)) {
    effect =
      workspace.link.value.status === "reconnecting"
        ? "The relay is out of reach, so terminals keep running until it stops waiting for this page. Then they end."
        : "Terminals and the commands in them end.";
  }
  const text = `${effect} Unsaved text is kept for next time.`;
  if (!(await confirm("Disconnect?", text, "Disconnect"))) return;
  await workspace.session.end();
  location.reload();
}

async function forget({ workspace }: Ide): Promise<void> {
  // They would keep the databases from being deleted, and store their own state again.
  if (await hasOtherTabs()) return toast("Close this page's other tabs first.");
  const text =
    "This disconnects and unpairs this browser, and deletes its unsaved text, API keys and settings, for every " +
    "folder. Conversations and terminals on the host stay.";
  if (!(await confirm("Forget everything?", text, "Forget"))) return;
  await workspace.session.end();
  await unpair(workspace.session.login);
  await forgetEverything();
  location.reload();
}
