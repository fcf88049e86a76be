/** What the user searches for, and what is found. */
import type { SearchMatch } from "pi-env-web";

export const MOST_MATCHES = 2000;

export interface Query {
  text: string;
  matchCase: boolean;
  wholeWord: boolean;
  regex: boolean;
  /** Globs, separated by commas. */
  include: string;
  exclude: string;
  /** Present while the replace field shows. */
  replacement?: string;
}

export interface Results {
  query: Query;
  matches: SearchMatch[];
  state: "running" | "done" | "truncated";
  /** The host's program that did the search, on a daemon without `searchFiles`. */
  program?: string;
  problem?: string;
}

/** Splits at commas, except for those in braces, as in `*.{js,ts}`. */
export function globsOf(field: string): string[] {
  return (field.match(/(?:\{[^}]*\}|[^,])+/g) ?? []).map((glob) => glob.trim()).filter(Boolean);
}
