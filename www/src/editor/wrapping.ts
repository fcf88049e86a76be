/** Wrapped lines that hang below their own indentation, so that code keeps its shape on a narrow screen. */
import { countColumn, type Range } from "@codemirror/state";
import { Decoration, EditorView } from "@codemirror/view";

/** Deeper than this, too little of a phone's width would be left. */
const MOST_COLUMNS = 20;

const hangingIndent = EditorView.decorations.of(({ state, viewport }) => {
  const lines: Range<Decoration>[] = [];
  for (let at = viewport.from; at <= viewport.to; ) {
    const line = state.doc.lineAt(at);
    const indent = /^[ \t]*/.exec(line.text)?.[0] ?? "";
    // Tab stops move with the indent, unless that is a whole number of them.
    const extra = indent.includes("\t") ? state.tabSize : 2;
    const columns = Math.min(countColumn(indent, state.tabSize) + extra, MOST_COLUMNS);
    const style = `padding-left: calc(${columns}ch + 6px); text-indent: -${columns}ch`;
    lines.push(Decoration.line({ attributes: { style } }).range(line.from));
    at = line.to + 1;
  }
  return Decoration.set(lines);
});

export const wrapping = [EditorView.lineWrapping, hangingIndent];
