/** Shows a unified diff, from git or from the agent. */
import { useMemo } from "preact/hooks";
import { Marked } from "./controls.tsx";
import { count } from "./format.ts";
import "./patch.css";

const SHOWN_LINES = 5000;

export interface PatchLine {
  kind: "hunk" | "same" | "added" | "removed" | "note";
  text: string;
  /** In the new file, or for a removed line in the old one. */
  number?: number;
  changed?: [number, number];
}

export function parsePatch(patch: string): PatchLine[] {
  const lines: PatchLine[] = [];
  let [before, after] = [0, 0];
  let inHunk = false;
  for (const line of patch.split("\n")) {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    const text = line.slice(1).replace(/\r$/, "");
    if (line.startsWith("diff ")) inHunk = false;
    else if (hunk) {
      [before, after, inHunk] = [Number(hunk[1]), Number(hunk[2]), true];
      lines.push({ kind: "hunk", text: line });
    } else if (!inHunk) {
      if (/^(Binary files|old mode|new mode|rename) /.test(line)) lines.push({ kind: "note", text: line });
    } else if (line.startsWith("+")) lines.push({ kind: "added", text, number: after++ });
    else if (line.startsWith("-")) lines.push({ kind: "removed", text, number: before++ });
    else if (line.startsWith("\\")) lines.push({ kind: "note", text: text.trim() });
    else if (line.startsWith(" ")) {
      lines.push({ kind: "same", text, number: after++ });
      before++;
    }
  }
  return lines;
}

/** Lines of a replacement that has no place in a file yet. */
export function replacement(before: string, after: string): PatchLine[] {
  const side = (kind: PatchLine["kind"], text: string) =>
    text === ""
      ? []
      : text
          .replace(/\n$/, "")
          .split("\n")
          .map((line) => ({ kind, text: line }));
  return [...side("removed", before), ...side("added", after)];
}

/** Where as many lines came as went, marks the part of each that differs from its partner. */
function markChanges(lines: PatchLine[]): PatchLine[] {
  const kinds = lines.map(({ kind }) => (kind === "removed" ? "-" : kind === "added" ? "+" : " ")).join("");
  for (const { 1: removed = "", 2: added = "", index } of kinds.matchAll(/(-+)(\+*)/g)) {
    if (removed.length !== added.length) continue;
    for (let at = index; at < index + removed.length; at++) {
      const pair = [lines[at], lines[at + removed.length]] as [PatchLine, PatchLine];
      const [a, b] = [pair[0].text, pair[1].text];
      const shorter = Math.min(a.length, b.length);
      let [head, tail] = [0, 0];
      while (head < shorter && a[head] === b[head]) head++;
      while (head + tail < shorter && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
      if (/[\ud800-\udbff]/.test(a[head - 1] ?? "")) head--;
      if (tail > 0 && /[\udc00-\udfff]/.test(a.at(-tail) ?? "")) tail--;
      if (head + tail > 0) for (const line of pair) line.changed = [head, line.text.length - tail];
    }
  }
  return lines;
}

/** With `whole`, no line is left out. */
export function Patch({ lines, whole }: { lines: PatchLine[]; whole?: boolean }) {
  const shown = useMemo(() => markChanges(lines.slice(0, whole ? undefined : SHOWN_LINES)), [lines, whole]);
  const digits = String(shown.reduce((most, line) => Math.max(most, line.number ?? 0), 0)).length;
  return (
    <div class="patch" style={{ "--digits": String(digits) }}>
      {shown.map(({ kind, text, number, changed }, index) => (
        <div key={index} class={kind}>
          <span class="patch-number">{number}</span>
          <span class="patch-sign">{kind === "added" ? "+" : kind === "removed" ? "−" : ""}</span>
          <span>
            <Marked text={text} ranges={changed ? [changed] : []} />
          </span>
        </div>
      ))}
      {lines.length > shown.length && <p class="muted">{count(lines.length - shown.length, "more line")} not shown</p>}
    </div>
  );
}
