/** The matches by file. While the replace field shows, they are the preview of the replacement. */
import { useSignal } from "@preact/signals";
import { X } from "lucide-preact";
import type { SearchMatch } from "pi-env-web";
import { useMemo } from "preact/hooks";
import { FileLabel } from "../files/file-icon.tsx";
import { useIde } from "../shell/ide.ts";
import { IconButton } from "../ui/controls.tsx";
import { RowList } from "../ui/row-list.tsx";
import { join } from "../workspace/paths.ts";
import type { Results } from "./query.ts";

/** What a row shows of a line, before its match and in all. */
const LEAD_CHARS = 16;
const PREVIEW_LEAD_CHARS = 6;
const ROW_CHARS = 200;

interface Row {
  key: string;
  /** For the row of a file, its first. */
  match: SearchMatch;
  /** For the row of a file, how many lines it has. */
  total?: number;
}

export function MatchesView({ results: { matches, query, problem, state } }: { results: Results }) {
  const { editors, workspace, search } = useIde();
  const cursor = useSignal<string>();
  const rows = useMemo(
    () =>
      [...Map.groupBy(matches, ({ path }) => path)]
        .sort(([a], [b]) => a.localeCompare(b))
        .flatMap(([path, lines]): Row[] => [
          { key: path, match: lines[0] as SearchMatch, total: lines.length },
          ...lines.map((match) => ({ key: `${path}\0${match.line}`, match })),
        ]),
    [matches],
  );
  if (problem) {
    // A bad pattern's message points at the fault, which needs fixed-width text.
    return (
      <div class="notice error" role="alert">
        {problem.includes("\n") ? <pre class="program-words">{problem}</pre> : <p>{problem}</p>}
      </div>
    );
  }
  if (rows.length === 0) return null;

  function open({ match: { path, line, text, ranges, offset = 0 } }: Row) {
    const match = ranges[0] && { column: offset + ranges[0][0], text: text.slice(...ranges[0]) };
    editors.open(join(workspace.root, path), { line, match });
  }
  const canDismiss = query.replacement !== undefined && state !== "running";
  const dismiss = ({ match, total }: Row) =>
    search.dismiss((other) => (total ? other.path === match.path : other === match));
  function onKey({ key }: KeyboardEvent, row: Row) {
    const used = canDismiss && (key === "Delete" || key === "Backspace");
    if (used) dismiss(row);
    return used;
  }

  return (
    <RowList
      label="Matches"
      role="tree"
      {...{ rows, cursor, onKey }}
      onActivate={open}
      attributes={({ total }) => ({ class: "row with-actions", "aria-level": total ? 1 : 2 })}
    >
      {(row) => (
        <>
          {row.total ? <FileLabel path={row.match.path} /> : <MatchLine match={row.match} />}
          {row.total && <span class="muted small match-count">{row.total}</span>}
          {canDismiss && (
            <IconButton
              icon={X}
              label={row.total ? "Leave this file out" : "Leave this line out"}
              tabIndex={-1}
              onClick={(event) => {
                event.stopPropagation();
                dismiss(row);
              }}
            />
          )}
        </>
      )}
    </RowList>
  );
}

function MatchLine({ match: { line, text, ranges, replacements, offset } }: { match: SearchMatch }) {
  const first = ranges[0]?.[0];
  const indent = Math.min(text.length - text.trimStart().length, first ?? text.length);
  const start = Math.max(indent, (first ?? 0) - (replacements ? PREVIEW_LEAD_CHARS : LEAD_CHARS));
  const shown = ranges.filter(([from]) => from < start + ROW_CHARS);
  return (
    <>
      <span class="match-line muted small">{line}</span>
      <span class="clip grow match-text">
        {(start > indent || !!offset) && "…"}
        {shown.flatMap(([from, to], index) => [
          text.slice(shown[index - 1]?.[1] ?? start, from),
          replacements ? <del key={from}>{text.slice(from, to)}</del> : <mark key={from}>{text.slice(from, to)}</mark>,
          replacements && <ins key={`new ${from}`}>{replacements[index]}</ins>,
        ])}
        {text.slice(shown.at(-1)?.[1] ?? start, start + ROW_CHARS)}
      </span>
    </>
  );
}
