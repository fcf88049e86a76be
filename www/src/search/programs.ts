/** Search on Pi's stock daemon, which has no `searchFiles`, by the best program that the host has. */
import type { Context } from "@earendil-works/chord/context";
import type { SearchMatch } from "pi-env-web";
import { GIT } from "../git/status.ts";
import { codeOf } from "../workspace/errors.ts";
import { withSlashes } from "../workspace/paths.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { MOST_MATCHES, type Query, type Results } from "./query.ts";

/** Each prints the path, a NUL, the line's number, a colon or a NUL, and the line. */
const PROGRAMS = [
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

/** Passes the results to `publish` as they grow. The query is only ever an argument, and meets no shell. */
export async function searchByProgram(
  workspace: Workspace,
  query: Query,
  context: Context,
  publish: (results: Omit<Results, "query">) => void,
): Promise<void> {
  if (query.include || query.exclude || query.replacement !== undefined) {
    throw new Error("Filters and replace do not work with this target's daemon. Remove the target's `daemon` setting");
  }
  for (const { name: program, argv, regex } of PROGRAMS) {
    const flags = [
      ...(query.regex ? regex : ["-F"]),
      ...(query.matchCase ? [] : ["-i"]),
      ...(query.wholeWord ? ["-w"] : []),
    ];
    const parser = new MatchParser(query, workspace.session.windows);
    const onStdout = (text: string) => {
      parser.push(text);
      publish({ program, matches: parser.matches.slice(0, MOST_MATCHES), state: "running" });
      return parser.matches.length <= MOST_MATCHES;
    };
    try {
      const { exitCode, stderr } = await workspace.run(
        [...argv, ...flags, "-e", query.text, "--", "."],
        context,
        onStdout,
      );
      if (exitCode === GIT_FATAL) continue;
      const matches = parser.matches.slice(0, MOST_MATCHES);
      const problem = (exitCode ?? 0) > 1 && matches.length === 0 ? stderr.trim() : undefined;
      return publish({ program, matches, problem, state: exitCode === undefined ? "truncated" : "done" });
    } catch (error) {
      if (codeOf(error) !== "spawn_error") throw error;
    }
  }
  throw new Error("This host has none of rg, git and grep. Install one of them");
}

class MatchParser {
  readonly matches: SearchMatch[] = [];
  private rest = "";

  constructor(
    private readonly query: Query,
    private readonly windows: boolean,
  ) {}

  push(text: string): void {
    const record = /([^\0]*)\0(\d+)[:\0]([^\n]*)\n/y;
    const output = this.rest + text;
    let end = 0;
    for (let found = record.exec(output); found; found = record.exec(output)) {
      const [, name = "", line, whole = ""] = found;
      const text = whole.replace(/^\ufeff|\r$/g, "");
      // rg says this among its matches when a NUL comes late in a file.
      const path = withSlashes(name.replace(/^.*: WARNING: stopped searching binary file.*\n/, ""), this.windows);
      this.matches.push({
        path: path.replace(/^\.\//, ""),
        line: Number(line),
        text,
        ranges: locate(this.query, text),
      });
      end = record.lastIndex;
    }
    this.rest = output.slice(end);
  }
}

/** Where a plain query is in the line. A pattern is left alone: here it would be another dialect, with no time limit. */
function locate({ text, matchCase, wholeWord, regex }: Query, line: string): SearchMatch["ranges"] {
  if (regex) return [];
  const literal = text.replace(/[^\w\s]/g, "\\$&");
  const found = new RegExp(wholeWord ? `(?<!\\w)${literal}(?!\\w)` : literal, matchCase ? "" : "i").exec(line);
  return found ? [[found.index, found.index + found[0].length]] : [];
}
