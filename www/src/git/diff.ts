/** The tab that shows a file's staged or unstaged change, and the reading of git's patch for it. */
import { type PatchLine, parsePatch } from "../ui/patch.tsx";
import { explain } from "../workspace/errors.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { type Change, GIT, pathsOf } from "./status.ts";

export class Diff {
  readonly kind = "diff";

  constructor(
    readonly path: string,
    readonly staged: boolean,
  ) {}
}

export type DiffResult = { lines: PatchLine[] } | { problem: string };

export async function readDiff(workspace: Workspace, change: Change, abort: AbortSignal): Promise<DiffResult> {
  try {
    const title = `git diff ${workspace.label(change.path)}`;
    const { stdout, stderr, exitCode } = await workspace.act(
      title,
      (context) => workspace.run(diffCommand(change), context),
      abort,
    );
    if (exitCode && !stdout && stderr) return { problem: stderr };
    const lines = linesOf(stdout);
    if (exitCode === undefined) lines.unshift({ kind: "note", text: "This diff is too long to show whole." });
    return { lines };
  } catch (error) {
    return { problem: explain(error) };
  }
}

function diffCommand(change: Change): string[] {
  const options = ["--no-color", "--no-ext-diff", "--no-textconv", "--submodule=short", "-M"];
  const what =
    change.status === "U"
      ? ["--no-index", "--", "/dev/null", change.path]
      : [...(change.group === "staged" ? ["--cached"] : []), "--", ...pathsOf([change])];
  return [...GIT, "-c", "diff.suppressBlankEmpty=false", "diff", ...options, ...what];
}

function linesOf(patch: string): PatchLine[] {
  // Unless all lines end alike, each CR is shown: a change of line ends would otherwise look like no change.
  const content = patch.slice(Math.max(0, patch.search(/^@@ /m)));
  const endsDiffer = /(^|\n)[-+ ]([^\n]*[^\r\n])?\n(?!\\)/.test(content);
  const lines = parsePatch(endsDiffer ? patch.replaceAll("\r\n", "␍\n") : patch);
  // An empty file has a header and no lines.
  const header = lines.length === 0 && /^(new|deleted) file mode .*/m.exec(patch);
  return header ? [{ kind: "note", text: `${header[0]}, empty` }] : lines;
}
