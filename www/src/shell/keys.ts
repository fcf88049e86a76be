/** Keyboard shortcuts, and moving the focus between panes. */
import { MAC } from "../ui/appearance.ts";
import { dialogIsOpen } from "../ui/dialog.tsx";
import type { Command } from "./commands.ts";
import type { Pane, Panes } from "./panes.ts";

const PANES: Pane[] = ["side", "editor", "panel", "preview", "agent"];

/** What takes the focus in a pane, best first. */
const TARGETS = [".search-form input", ".cm-content", "textarea", ".row-list", "[tabindex='0']", "button"];

const onThisSystem = (chord: string) => chord.replace("Mod", MAC ? "Meta" : "Ctrl");

/** Such as "Ctrl+Shift+F". Letters follow the layout, and the rest the key's place. */
function chordOf({ ctrlKey, metaKey, altKey, shiftKey, key, code }: KeyboardEvent): string {
  const name = /^[a-z]$/i.test(key) ? key.toUpperCase() : code?.replace("Key", "").replace("Backquote", "`");
  return [ctrlKey && "Ctrl", metaKey && "Meta", altKey && "Alt", shiftKey && "Shift", name].filter(Boolean).join("+");
}

export function showChord(chord: string): string {
  const symbols: Record<string, string> = { Meta: "⌘", Ctrl: "⌃", Alt: "⌥", Shift: "⇧" };
  const parts = onThisSystem(chord).split("+");
  return MAC ? parts.map((part) => symbols[part] ?? part).join("") : parts.join("+");
}

/** Gives the function that stops listening. */
export function listenForKeys(commands: () => Command[], panes: Panes): () => void {
  function onKeyDown(event: KeyboardEvent) {
    if (dialogIsOpen()) return;
    const chord = chordOf(event);
    // Shells and editors in a terminal have their own use for these.
    if (/^(Ctrl|Alt)\+[A-Z]$/.test(chord) && document.activeElement?.closest(".terminals")) return;
    // So do full-screen programs for the function keys. Ctrl+` still leads out.
    if (/^(Shift\+)?F\d+$/.test(chord) && document.activeElement?.closest("[data-full-screen=true]")) return;
    const run = /^(Shift\+)?F6$/.test(chord)
      ? () => focusNextPane(panes, event.shiftKey ? -1 : 1)
      : commands().find(({ chords }) => chords?.some((each) => onThisSystem(each) === chord))?.run;
    if (!run) return;
    event.preventDefault();
    event.stopPropagation();
    run();
  }
  addEventListener("keydown", onKeyDown, true);
  return () => removeEventListener("keydown", onKeyDown, true);
}

/** The way out of the editor and the terminal, which both keep Tab. */
function focusNextPane(panes: Panes, step: number): void {
  const shown = PANES.filter((pane) => panes.shows(pane));
  const now = shown.findIndex((pane) => document.activeElement?.closest(`#${pane}`));
  focusPane(shown.at((now + step) % shown.length) ?? "editor");
}

/** After the pane has been drawn. */
export function focusPane(pane: Pane): void {
  setTimeout(() => {
    const targets = TARGETS.flatMap((target) => [...document.querySelectorAll<HTMLElement>(`#${pane} ${target}`)]);
    const target = targets.find((element) => element.checkVisibility({ visibilityProperty: true }));
    target?.focus();
    if (target instanceof HTMLInputElement) target.select();
  });
}
