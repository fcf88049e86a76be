/** The form of the search in files, above its matches. */
import { useSignal } from "@preact/signals";
import { CaseSensitive, ListFilter, Regex, Replace, Search as SearchIcon, WholeWord } from "lucide-preact";
import { useMemo } from "preact/hooks";
import { useIde } from "../shell/ide.ts";
import { Empty, IconButton, VERBATIM } from "../ui/controls.tsx";
import { count } from "../ui/format.ts";
import { debounce } from "../workspace/timing.ts";
import { MatchesView } from "./matches-view.tsx";
import type { Query, Results } from "./query.ts";
import { replaceAll } from "./replace.ts";
import "./search.css";

/** Fewer letters match too much to search for before Enter. */
const LIVE_FROM_CHARS = 3;

const OPTIONS = [
  ["matchCase", "Match case", CaseSensitive],
  ["wholeWord", "Whole word", WholeWord],
  ["regex", "Regular expression", Regex],
] as const;

export function SearchView() {
  const ide = useIde();
  const { search } = ide;
  const [query, results] = [search.query.value, search.results.value];
  const filtering = useSignal(false);
  const replacing = query.replacement !== undefined;
  const runSoon = useMemo(
    () =>
      debounce(() => {
        const [now, shown] = [search.query.value, search.results.value?.query];
        const worthIt = now.text === "" || now.text.length >= LIVE_FROM_CHARS || now.text === shown?.text;
        if (worthIt && shown !== now) void search.run();
      }, 300),
    [search],
  );

  function change(fields: Partial<Query>) {
    search.query.value = { ...search.query.value, ...fields };
    void search.run();
  }
  function toggleFilters() {
    filtering.value = !filtering.value;
    // A filter that is out of sight would make matches go missing for no visible reason.
    if (query.include || query.exclude) change({ include: "", exclude: "" });
  }
  const field = (name: "text" | "replacement" | "include" | "exclude", label: string, placeholder: string) => (
    <input
      {...VERBATIM}
      type="text"
      aria-label={label}
      placeholder={placeholder}
      enterkeyhint="search"
      value={query[name]}
      onKeyDown={(event) => event.key === "Enter" && !event.isComposing && search.run()}
      onInput={(event) => {
        search.query.value = { ...search.query.value, [name]: event.currentTarget.value };
        runSoon();
      }}
    />
  );

  // The preview must be that of the query which the form shows.
  const replaceable = results?.query === query && results.state !== "running" && results.matches.length > 0 && results;
  return (
    <div class="column">
      <search class="search-form">
        <div>
          {field("text", "Search in files", "Search")}
          {OPTIONS.map(([option, label, icon]) => (
            <IconButton
              key={option}
              {...{ label, icon }}
              pressed={query[option]}
              onClick={() => change({ [option]: !query[option] })}
            />
          ))}
        </div>
        {replacing && (
          <div>
            {field("replacement", "Replace with", query.regex ? "Replace; $1 is a group" : "Replace with")}
            <button
              type="button"
              class="button"
              disabled={!replaceable}
              onClick={() => replaceable && replaceAll(ide, replaceable)}
            >
              Replace all
            </button>
          </div>
        )}
        {filtering.value && <div>{field("include", "Files to include", "Only in, such as src, *.ts")}</div>}
        {filtering.value && <div>{field("exclude", "Files to exclude", "Not in, such as *.test.ts")}</div>}
        <div>
          <p class="search-summary grow muted small" role="status">
            {results && !results.problem && summaryOf(results)}
          </p>
          <IconButton
            icon={Replace}
            label="Replace in files"
            pressed={replacing}
            onClick={() => change({ replacement: replacing ? undefined : "" })}
          />
          <IconButton icon={ListFilter} label="Filter by path" pressed={filtering.value} onClick={toggleFilters} />
        </div>
      </search>
      {results ? (
        <MatchesView results={results} />
      ) : (
        <Empty icon={SearchIcon} title="Search in files">
          <p>It runs on the host, so only the matches cross the link.</p>
        </Empty>
      )}
    </div>
  );
}

function summaryOf({ matches, state, program }: Results): string {
  if (state === "running") return "Searching…";
  const found = `${count(matches.length, "line")} in ${count(new Set(matches.map(({ path }) => path)).size, "file")}`;
  return `${state === "truncated" ? "The first " : ""}${found}${program ? `, by ${program}` : ""}`;
}
