/** The command that asks git for its status, and the reading of its output (`--porcelain=v2` in git-status(1)). */
import { isWithin, join } from "../workspace/paths.ts";

/**
 * For commands that only read. They take no lock from the user's own commands. With `core.fsmonitor`, merely opening a
 * folder would run a program that its repository names.
 */
export const GIT = ["git", "--no-optional-locks", "--literal-pathspecs", "-c", "core.fsmonitor=false"];

/** The paths to look at must follow. */
export const STATUS_OF = [...GIT, "status", "--porcelain=v2", "-z", "--branch", "--untracked-files=all", "--"];
export const STATUS_COMMAND = [...STATUS_OF, "."];

export const STATUS_NAMES = { M: "modified", A: "added", D: "deleted", R: "renamed", U: "untracked", C: "in conflict" };

/** A file that is staged and has changed again is two changes. */
export interface Change {
  path: string;
  group: "conflicts" | "staged" | "unstaged";
  status: keyof typeof STATUS_NAMES;
  /** Where a renamed file was. */
  from?: string;
  /** Whether it is a submodule or a nested repository. */
  isRepository: boolean;
}

export interface Report {
  /** For a detached HEAD, the start of the commit's hash. */
  branch: string;
  upstream?: string;
  ahead: number;
  behind: number;
  changes: Change[];
}

/** How many fields come before the path, by the record's first letter. */
const FIELDS: Record<string, number> = { "1": 8, "2": 9, u: 10, "?": 1 };
/** A change of type counts as modified, and a copy as added. */
const STATUSES: Record<string, Change["status"]> = { M: "M", T: "M", A: "A", C: "A", D: "D", R: "R" };

/** `top` is the top of the work tree. A last record that was cut short is left out. */
export function parseStatus(output: string, top: string): Report {
  const headers = new Map<string | undefined, string[]>();
  const changes: Change[] = [];
  const records = output.split("\0").slice(0, -1).values();
  for (const record of records) {
    const [kind = "", ...fields] = record.split(" ");
    if (kind === "#") headers.set(fields[0], fields.slice(1));
    if (!FIELDS[kind]) continue;
    const name = fields.slice(FIELDS[kind] - 1).join(" ");
    const [letters = "", submodule = ""] = fields;
    const path = join(top, name.replace(/\/$/, ""));
    const isRepository = kind === "?" ? name.endsWith("/") : submodule.startsWith("S");
    if (kind === "?") changes.push({ path, isRepository, group: "unstaged", status: "U" });
    else if (kind === "u") changes.push({ path, isRepository, group: "conflicts", status: "C" });
    else {
      const from = kind === "2" ? join(top, records.next().value ?? "") : undefined;
      for (const [index, group] of (["staged", "unstaged"] as const).entries()) {
        const status = STATUSES[letters.charAt(index)];
        if (status) changes.push({ path, isRepository, group, status, from: status === "R" ? from : undefined });
      }
    }
  }
  const [head = ""] = headers.get("branch.head") ?? [];
  const [ahead = 0, behind = 0] = (headers.get("branch.ab") ?? []).map((count) => Math.abs(Number(count)));
  const branch = head === "(detached)" ? (headers.get("branch.oid")?.[0]?.slice(0, 8) ?? head) : head;
  return { branch, upstream: headers.get("branch.upstream")?.[0], ahead, behind, changes };
}

/**
 * `changes`, brought up to date from a status of only the `edited` paths. An edit leaves what is staged as it is, and
 * such a status would show half of a staged rename, so only unstaged changes are replaced.
 */
export function withEdits(changes: Change[], edited: string[], found: Change[]): Change[] {
  const isEdited = ({ group, path }: Change) => group === "unstaged" && edited.some((top) => isWithin(path, top));
  // In git's own order, so that no row moves when the whole status arrives.
  const inOrder = (a: Change, b: Change) =>
    Number(a.status === "U") - Number(b.status === "U") || Number(a.path > b.path) - Number(a.path < b.path);
  return [...changes.filter((change) => !isEdited(change)), ...found.filter(isEdited)].sort(inOrder);
}

/** The paths that git must be given to act on these changes. */
export const pathsOf = (changes: Change[]) => changes.flatMap(({ path, from }) => (from ? [path, from] : [path]));
