/** The state of the search in files: the query, and its results as they come. */
import type { Context } from "@earendil-works/chord/context";
import { signal } from "@preact/signals";
import { type SearchMatch, searchFiles } from "pi-env-web";
import { codeOf, explain } from "../workspace/errors.ts";
import { coalesce } from "../workspace/timing.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { searchByProgram } from "./programs.ts";
import { globsOf, MOST_MATCHES, type Query, type Results } from "./query.ts";

const REDRAW_MS = 100;

type Publish = (results: Omit<Results, "query">) => void;

export class Search {
  readonly query = signal<Query>({
    text: "",
    matchCase: false,
    wholeWord: false,
    regex: false,
    include: "",
    exclude: "",
  });
  readonly results = signal<Results>();
  private abort?: AbortController;

  constructor(private readonly workspace: Workspace) {}

  async run(): Promise<void> {
    this.abort?.abort();
    this.abort = new AbortController();
    const { signal } = this.abort;
    const query = this.query.value;
    if (query.text === "") {
      this.results.value = undefined;
      return;
    }
    const publish: Publish = (results) => {
      if (!signal.aborted) this.results.value = { query, ...results };
    };
    const find = (context: Context) =>
      this.find(query, context, publish).catch((error: unknown) => {
        if (codeOf(error) !== "not_supported") throw error;
        return searchByProgram(this.workspace, query, context, publish);
      });
    publish({ matches: [], state: "running" });
    try {
      await this.workspace.act("Search in files", find, signal);
    } catch (error) {
      publish({ matches: [], state: "done", problem: explain(error) });
    }
  }

  /** Takes matches out of the results, so that they are not replaced. */
  dismiss(isDismissed: (match: SearchMatch) => boolean): void {
    const results = this.results.value;
    if (results) this.results.value = { ...results, matches: results.matches.filter((match) => !isDismissed(match)) };
  }

  private async find(query: Query, context: Context, publish: Publish): Promise<void> {
    const { root, session } = this.workspace;
    const matches: SearchMatch[] = [];
    let isRunning = true;
    const redraw = coalesce(async () => {
      if (isRunning) publish({ matches: [...matches], state: "running" });
    }, REDRAW_MS);
    const options = {
      cwd: root,
      pattern: query.text,
      regex: query.regex,
      caseSensitive: query.matchCase,
      wholeWord: query.wholeWord,
      include: globsOf(query.include),
      exclude: globsOf(query.exclude),
      replacement: query.replacement,
      maxMatches: MOST_MATCHES,
      onMatch(match: SearchMatch) {
        matches.push(match);
        void redraw();
      },
    };
    const { truncated } = await searchFiles(session.connection, options, context).finally(() => {
      isRunning = false;
    });
    publish({ matches, state: truncated ? "truncated" : "done" });
  }
}
