/** Search in files. It runs on the host, so only the matches cross the link. */

import { orThrow } from "./caller.js";
import type { Connection } from "./connection.js";
import { decode } from "./content.js";
import { type CallContext, toContext } from "./context.js";
import { OutputCallback } from "./output-callback.js";
import { traceCall } from "./telemetry.js";

export interface SearchOptions {
  /** The folder to search. It may be `~` or relative to the remote home. */
  cwd: string;
  /** Literal text, unless `regex` is set. It matches within one line. */
  pattern: string;
  /** The syntax is that of ripgrep, and of Rust's `regex` crate. */
  regex?: boolean | undefined;
  caseSensitive?: boolean | undefined;
  wholeWord?: boolean | undefined;
  /** Globs as in `.gitignore`. If there are any, only the files that they cover are searched. */
  include?: readonly string[] | undefined;
  /** Globs as in `.gitignore`, for files to leave out. */
  exclude?: readonly string[] | undefined;
  /** The most lines to report. By default there is no limit. */
  maxMatches?: number | undefined;
  /** Adds `replacements` to each match, and changes no file. With `regex`, `$1` stands for a group. */
  replacement?: string | undefined;
  /** A promise that it returns holds the search back. Matches that have arrived already may still be passed. */
  onMatch: (match: SearchMatch) => unknown;
  signal?: AbortSignal | undefined;
}

/** One line that matches. */
export interface SearchMatch {
  /** Relative to `cwd`, with `/` between its parts. */
  path: string;
  /** From 1. */
  line: number;
  /** The line, without its end or a BOM. */
  text: string;
  /** The start and end of each match in `text`. */
  ranges: [start: number, end: number][];
  /** Present if `text` is only a part of a long line: where in the line it starts. */
  offset?: number;
  /** What `replacement` expands to for each of `ranges`. */
  replacements?: string[];
}

export interface SearchResult {
  /** How many lines were passed to `onMatch`. */
  matches: number;
  /** Whether more lines match than `maxMatches`. */
  truncated: boolean;
}

/** Needs only the grant `read`. Rejects with a `RemoteError`. `callContext` is the parent of this call's span. */
export async function searchFiles(
  connection: Connection,
  options: SearchOptions,
  callContext?: CallContext,
): Promise<SearchResult> {
  const context = toContext(callContext);
  const { cwd, onMatch, signal = context.abortSignal } = options;
  const channel = connection.channel();
  const callback = new OutputCallback(channel);
  let id = 0;
  const bytes = (json: Uint8Array): void =>
    callback.run(id, () => {
      const busy: unknown[] = [];
      for (const match of JSON.parse(decode(json)) as SearchMatch[]) {
        const returned = signal?.aborted || onMatch(match);
        if ((returned as PromiseLike<unknown> | undefined)?.then) busy.push(returned);
      }
      return busy.length > 0 && Promise.all(busy);
    });
  const settled = traceCall("searchFiles", context, (observer) => {
    const args = { cwd, path: "", onPath: true, options } as const;
    const running = channel.start("searchFiles", args, { signal, receiver: { bytes }, observer });
    id = running.id;
    return running.settled;
  });
  return JSON.parse(await orThrow(settled).catch((error: unknown) => Promise.reject(callback.thrown ?? error)));
}
