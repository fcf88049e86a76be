/** The text of one file in CodeMirror. It knows nothing of the disk. */
import { indentWithTab, isolateHistory } from "@codemirror/commands";
import { indentUnit, LanguageDescription, syntaxHighlighting } from "@codemirror/language";
import { languages } from "@codemirror/language-data";
import { unifiedMergeView } from "@codemirror/merge";
import { search } from "@codemirror/search";
import { Compartment, EditorState, type Text } from "@codemirror/state";
import { EditorView, keymap } from "@codemirror/view";
import { effect, signal } from "@preact/signals";
import { basicSetup } from "codemirror";
import { dark, wrap } from "../ui/appearance.ts";
import { baseName, visible } from "../workspace/paths.ts";
import { toText } from "./text-format.ts";
import { highlighting, theme } from "./theme.ts";
import { wrapping } from "./wrapping.ts";

/** Above this, parsing would cost a phone more than colours are worth. */
const HIGHLIGHTED_CHARS = 2 << 20;

export class Buffer {
  readonly view: EditorView;
  readonly state;
  readonly language = signal("Plain text");
  private readonly parts = { look: new Compartment(), file: new Compartment(), comparison: new Compartment() };
  private readonly stopFollowing: () => void;

  constructor(text: Text, cursor: number, onEdit: (text: Text) => void) {
    const { look, file, comparison } = this.parts;
    this.view = new EditorView({
      doc: text,
      selection: { anchor: Math.min(cursor, text.length) },
      extensions: [
        basicSetup,
        search({ top: true }),
        keymap.of([indentWithTab]),
        theme,
        syntaxHighlighting(highlighting),
        indentUnit.of(guessIndent(text.sliceString(0, 20_000))),
        // By default a lone CR would end a line, and be saved as LF.
        EditorState.lineSeparator.of("\n"),
        EditorView.clipboardInputFilter.of((pasted) => pasted.replaceAll("\r\n", "\n")),
        EditorView.updateListener.of((update) => {
          this.state.value = update.state;
          if (update.docChanged) onEdit(update.state.doc);
        }),
        look.of([]),
        file.of([]),
        comparison.of([]),
      ],
    });
    this.state = signal(this.view.state);
    this.stopFollowing = effect(() => {
      const extensions = [EditorView.darkTheme.of(dark.value), wrap.value ? wrapping : []];
      this.view.dispatch({ effects: look.reconfigure(extensions) });
    });
  }

  get doc(): Text {
    return this.view.state.doc;
  }

  /** Labels the text, and downloads the grammar for that name. */
  async name(path: string): Promise<void> {
    const name = baseName(path);
    const label = EditorView.contentAttributes.of({ "aria-label": `Text of ${visible(name)}`, tabindex: "0" });
    this.view.dispatch({ effects: this.parts.file.reconfigure(label) });
    const language = this.doc.length <= HIGHLIGHTED_CHARS ? LanguageDescription.matchFilename(languages, name) : null;
    const support = await language?.load().catch(() => undefined);
    this.language.value = (support && language?.name) ?? "Plain text";
    if (support) this.view.dispatch({ effects: this.parts.file.reconfigure([label, support]) });
  }

  /** As one change that can be undone, and only where the texts differ, so that the cursor stays. */
  replace(text: string): void {
    const old = this.doc.toString();
    const shorter = Math.min(old.length, text.length);
    let [head, tail] = [0, 0];
    while (head < shorter && old[head] === text[head]) head++;
    while (head + tail < shorter && old[old.length - 1 - tail] === text[text.length - 1 - tail]) tail++;
    if (old.length === text.length && head === shorter) return;
    const changes = { from: head, to: old.length - tail, insert: text.slice(head, text.length - tail) };
    this.view.dispatch({ changes, annotations: isolateHistory.of("full") });
  }

  /** Shows how the text differs from `other`, with a choice for each difference. */
  compare(other: string | undefined): void {
    const { comparison } = this.parts;
    // The merge view reads its original only when it is added.
    this.view.dispatch({ effects: comparison.reconfigure([]) });
    if (other === undefined) return;
    const merge = unifiedMergeView({ original: toText(other), collapseUnchanged: {}, mergeControls });
    this.view.dispatch({ effects: comparison.reconfigure(merge) });
  }

  /** Scrolls to the cursor, after moving it to `selection`. */
  reveal(selection?: { anchor: number; head: number }): void {
    if (selection) this.view.dispatch({ selection });
    this.view.dispatch({ effects: EditorView.scrollIntoView(this.view.state.selection.main, { y: "center" }) });
  }

  keepCursorInView(): void {
    const { view } = this;
    if (view.hasFocus) view.dispatch({ effects: EditorView.scrollIntoView(view.state.selection.main.head) });
  }

  dispose(): void {
    this.stopFollowing();
    this.view.destroy();
  }
}

function mergeControls(type: "accept" | "reject", action: (event: MouseEvent) => void): HTMLElement {
  const textContent = type === "accept" ? "Mine" : "Disk's";
  return Object.assign(document.createElement("button"), { className: "button", textContent, onclick: action });
}

function guessIndent(text: string): string {
  const indents: string[] = text.match(/^(\t| {2,})(?=[^\s*])/gm) ?? [];
  const tabs = indents.filter((indent) => indent === "\t").length;
  if (tabs > indents.length / 2) return "\t";
  return indents.length > 0 && !indents.includes("  ") ? "    " : "  ";
}
