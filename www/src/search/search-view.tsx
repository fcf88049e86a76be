/** The query, and its matches by file. */
import { useSignal } from "@preact/signals";
import { CaseSensitive, Regex, Search as SearchIcon, WholeWord } from "lucide-preact";
import { useMemo } from "preact/hooks";
import { FileLabel } from "../files/file-icon.tsx";
import { useIde } from "../shell/ide.ts";
import { Empty, IconButton, Marked, Notice, VERBATIM } from "../ui/controls.tsx";
import { count } from "../ui/format.ts";
import { RowList } from "../ui/row-list.tsx";
import { join } from "../workspace/paths.ts";
import { debounce } from "../workspace/timing.ts";
import "./search.css";
import type { Match, Query, Results } from "./search.ts";

/** Fewer letters match too much to search for before Enter. */
const LIVE_FROM_CHARS = 3;
/** What a row shows of a line, before its match and in all. */
const LEAD_CHARS = 16;
const ROW_CHARS = 200;

const OPTIONS = [
  ["matchCase", "Match case", CaseSensitive],
  ["wholeWord", "Whole word", WholeWord],
  ["regex", "Regular expression", Regex],
] as const;

export function SearchView() {
  const { search } = useIde();
  const [query, results] = [search.query.value, search.results.value];
  const runSoon = useMemo(
    () =>
      debounce(() => {
        const now = search.query.value;
        const worthIt = now.text === "" || now.text.length >= LIVE_FROM_CHARS;
        if (worthIt && search.results.value?.query !== now) void search.run();
      }, 300),
    [search],
  );

  return (
    <div class="column">
      <form
        class="search-form"
        onSubmit={(event) => {
          event.preventDefault();
          void search.run();
        }}
      >
        <input
          {...VERBATIM}
          type="text"
          aria-label="Search in files"
          placeholder="Search"
          enterkeyhint="search"
          value={query.text}
          onInput={(event) => {
            search.query.value = { ...query, text: event.currentTarget.value };
            runSoon();
          }}
        />
        {OPTIONS.map(([option, label, icon]) => (
          <IconButton
            key={option}
            {...{ label, icon }}
            pressed={query[option]}
            onClick={() => {
              search.query.value = { ...query, [option]: !query[option] };
              void search.run();
            }}
          />
        ))}
      </form>
      {results ? (
        <Matches results={results} />
      ) : (
        <Empty icon={SearchIcon} title="Search in files">
          <p>It runs on the host, so only the matches cross the link.</p>
        </Empty>
      )}
    </div>
  );
}

interface Row extends Match {
  key: string;
  /** For the row of a file, how many matches it has. */
  total?: number;
}

function Matches({ results }: { results: Results }) {
  const { editors, workspace } = useIde();
  const { matches, query, state, tool, problem } = results;
  const cursor = useSignal<string>();
  const files = useMemo(
    () => [...Map.groupBy(matches, ({ path }) => path)].sort(([a], [b]) => a.localeCompare(b)),
    [matches],
  );
  const rows = useMemo(
    () =>
      files.flatMap(([path, lines]): Row[] => [
        { ...(lines[0] as Match), key: path, total: lines.length },
        ...lines.map((match) => ({ ...match, key: `${path}\0${match.line}` })),
      ]),
    [files],
  );
  if (problem) return <Notice tone="error">{problem}</Notice>;

  const found = `${count(matches.length, "line")} in ${count(files.length, "file")}`;
  const summary = { running: "Searching…", done: `${found}, by ${tool}`, truncated: `The first ${found}, by ${tool}` };
  return (
    <>
      <p class="search-summary muted small" role="status">
        {summary[state]}
      </p>
      {rows.length > 0 && (
        <RowList
          label="Matches"
          role="listbox"
          {...{ rows, cursor }}
          onActivate={({ path, line, text }) =>
            editors.open(join(workspace.root, path), { line, range: locate(query, text) })
          }
        >
          {(row) =>
            row.total === undefined ? (
              <MatchLine match={row} query={query} />
            ) : (
              <>
                <FileLabel path={row.path} />
                <span class="muted small">{row.total}</span>
              </>
            )
          }
        </RowList>
      )}
    </>
  );
}

function MatchLine({ match: { line, text }, query }: { match: Match; query: Query }) {
  const range = locate(query, text);
  const indent = Math.min(text.length - text.trimStart().length, range?.[0] ?? text.length);
  const start = Math.max(indent, (range?.[0] ?? 0) - LEAD_CHARS);
  return (
    <>
      <span class="match-line muted small">{line}</span>
      <span class="clip match-text">
        {start > indent && "…"}
        <Marked
          text={text.slice(start, start + ROW_CHARS)}
          ranges={range ? [[range[0] - start, range[1] - start]] : []}
        />
      </span>
    </>
  );
}

/** Where a plain query is in the line. A pattern is left alone: here it would be another dialect, with no time limit. */
function locate({ text, matchCase, wholeWord, regex }: Query, line: string): [number, number] | undefined {
  if (regex) return undefined;
  const literal = text.replace(/[^\w\s]/g, "\\$&");
  const found = new RegExp(wholeWord ? `(?<!\\w)${literal}(?!\\w)` : literal, matchCase ? "" : "i").exec(line);
  return found ? [found.index, found.index + found[0].length] : undefined;
}
