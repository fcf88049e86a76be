/** Search in files, by the best program that the host has. The query is only ever an argument. */
import type { Context } from "@earendil-works/chord/context";
import { signal } from "@preact/signals";
import { GIT } from "../git/git.ts";
import { codeOf, explain } from "../workspace/errors.ts";
import { withSlashes } from "../workspace/paths.ts";
import type { Workspace } from "../workspace/workspace.ts";

export const MOST_MATCHES = 2000;

export interface Query {
  text: string;
  matchCase: boolean;
  wholeWord: boolean;
  regex: boolean;
}

export interface Match {
  /** Relative to the workspace. */
  path: string;
  line: number;
  text: string;
}

export interface Results {
  query: Query;
  matches: Match[];
  state: "running" | "done" | "truncated";
  tool?: string;
  problem?: string;
}

/** Each prints the path, a NUL, the line's number, a colon or a NUL, and the line. */
const TOOLS = [
  {
    name: "rg",
    argv: "rg --no-config --null -nH --no-heading --no-messages --hidden -g !.git -M 1000 --max-columns-preview".split(
      " ",
    ),
    regex: [],
  },
  {
    name: "git grep",
    argv: [...GIT, ..."-c grep.fullName=false -c grep.column=false grep -znI --no-color --untracked".split(" ")],
    regex: ["-E"],
  },
  { name: "grep", argv: "grep -rnIs --null --exclude-dir=.git --exclude-dir=node_modules".split(" "), regex: ["-E"] },
];

/** git's exit code outside a repository, and also for a bad pattern, which grep then explains as well. */
const GIT_FATAL = 128;

export class Search {
  readonly query = signal<Query>({ text: "", matchCase: false, wholeWord: false, regex: false });
  readonly results = signal<Results>();
  private readonly missing = new Set<string>();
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
    const publish = (results: Omit<Results, "query">) => {
      if (!signal.aborted) this.results.value = { query, ...results };
    };
    publish({ matches: [], state: "running" });
    try {
      await this.workspace.act("Search in files", (context) => this.find(query, context, publish), signal);
    } catch (error) {
      publish({ matches: [], state: "done", problem: explain(error) });
    }
  }

  private async find(query: Query, context: Context, publish: (results: Omit<Results, "query">) => void) {
    for (const { name: tool, argv, regex } of TOOLS) {
      if (this.missing.has(tool)) continue;
      const flags = [
        ...(query.regex ? regex : ["-F"]),
        ...(query.matchCase ? [] : ["-i"]),
        ...(query.wholeWord ? ["-w"] : []),
      ];
      const parser = new MatchParser(this.workspace.session.windows);
      const onStdout = (text: string) => {
        parser.push(text);
        publish({ tool, matches: parser.matches.slice(0, MOST_MATCHES), state: "running" });
        return parser.matches.length <= MOST_MATCHES;
      };
      try {
        const { exitCode, stderr } = await this.workspace.run(
          [...argv, ...flags, "-e", query.text, "--", "."],
          context,
          onStdout,
        );
        if (exitCode === GIT_FATAL) continue;
        const matches = parser.matches.slice(0, MOST_MATCHES);
        const problem = (exitCode ?? 0) > 1 && matches.length === 0 ? stderr.trim() : undefined;
        return publish({ tool, matches, problem, state: exitCode === undefined ? "truncated" : "done" });
      } catch (error) {
        if (codeOf(error) !== "spawn_error") throw error;
        this.missing.add(tool);
      }
    }
    this.missing.clear();
    throw new Error("This host has none of rg, git and grep. Install one of them");
  }
}

class MatchParser {
  readonly matches: Match[] = [];
  private rest = "";

  constructor(private readonly windows: boolean) {}

  push(text: string): void {
    const record = /([^\0]*)\0(\d+)[:\0]([^\n]*)\n/y;
    const output = this.rest + text;
    let end = 0;
    for (let found = record.exec(output); found; found = record.exec(output)) {
      const [, name = "", line, text = ""] = found;
      // rg says this among its matches when a NUL comes late in a file.
      const path = withSlashes(name.replace(/^.*: WARNING: stopped searching binary file.*\n/, ""), this.windows);
      this.matches.push({
        path: path.replace(/^\.\//, ""),
        line: Number(line),
        text: text.replace(/^\ufeff|\r$/g, ""),
      });
      end = record.lastIndex;
    }
    this.rest = output.slice(end);
  }
}
