/** A place in a file as it is on disk, and where that is in the editor's text, which may have unsaved changes. */
import { diff } from "@codemirror/merge";
import type { Text } from "@codemirror/state";

/** Bounds the comparison of a text that has changed a great deal. Past it, the differences found are coarser. */
const DIFF_LIMITS = { scanLimit: 2000, timeout: 200 };

export interface Place {
  line: number;
  /** The text to select, and the column at which it starts, from 0. */
  match?: { column: number; text: string };
}

/** The selection for `place` in `current`. `onDisk` is the text that `current` was typed over, if it is known. */
export function findPlace({ line, match }: Place, current: Text, onDisk = current): { anchor: number; head: number } {
  const { from, to } = onDisk.line(Math.max(1, Math.min(line, onDisk.lines)));
  const position = Math.min(from + (match?.column ?? 0), to);
  // A line number that the user typed refers to the text that they see.
  if (!match) return cursorAt(current.line(Math.max(1, Math.min(line, current.lines))).from);

  const text = current.toString();
  let expected = position;
  for (const change of onDisk.eq(current) ? [] : diff(onDisk.toString(), text, DIFF_LIMITS)) {
    if (change.fromA <= position) expected = change.toB + Math.max(0, position - change.toA);
  }
  // The match itself may have been edited or moved, so take the nearest text that equals it.
  const [anchor] = [text.indexOf(match.text, expected), text.lastIndexOf(match.text, expected)]
    .filter((found) => found >= 0)
    .sort((a, b) => Math.abs(a - expected) - Math.abs(b - expected));
  return anchor === undefined ? cursorAt(expected) : { anchor, head: anchor + match.text.length };
}

const cursorAt = (position: number) => ({ anchor: position, head: position });
