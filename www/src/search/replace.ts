/** Replace across files. It changes exactly the lines that the preview shows, and leaves a file alone if it cannot. */
import type { Context } from "@earendil-works/chord/context";
import type { SearchMatch } from "pi-env-web";
import { readContents } from "../editor/contents.ts";
import { encode } from "../editor/text-format.ts";
import type { Ide } from "../shell/ide.ts";
import { confirm } from "../ui/dialog.tsx";
import { count } from "../ui/format.ts";
import { toast } from "../ui/toast.tsx";
import { explainChange, unwrap } from "../workspace/errors.ts";
import { join, visible } from "../workspace/paths.ts";
import { forEachInParallel } from "../workspace/timing.ts";
import type { Results } from "./query.ts";

const PARALLEL_FILES = 8;
/** How many of the files that were left alone the message names. */
const NAMED_FILES = 5;
const CHANGED = "It has changed since the search.";

const countMatches = (lines: SearchMatch[]) => lines.reduce((sum, { ranges }) => sum + ranges.length, 0);
const describe = (lines: SearchMatch[]) =>
  `${count(countMatches(lines), "match", "matches")} in ${count(new Set(lines.map(({ path }) => path)).size, "file")}`;

/** Asks first. The matches that were not replaced stay in the results. */
export async function replaceAll(ide: Ide, { matches, state }: Results): Promise<void> {
  const rest = state === "truncated" ? " There are more matches than the list shows: search again for the rest." : "";
  if (!(await confirm(`Replace ${describe(matches)}?`, `The files are saved at once.${rest}`, "Replace"))) return;

  const replaced = new Set<SearchMatch>();
  const problems: string[] = [];
  await ide.workspace.act("Replace in files", (context) =>
    forEachInParallel(
      Map.groupBy(matches, ({ path }) => path),
      PARALLEL_FILES,
      async ([path, lines]) => {
        const problem = await replaceInFile(ide, join(ide.workspace.root, path), lines, context).catch(explainChange);
        if (problem) problems.push(`${visible(path)}: ${problem}`);
        else for (const line of lines) replaced.add(line);
      },
    ),
  );
  ide.search.dismiss((match) => replaced.has(match));
  ide.workspace.activity.value++;
  const done = `Replaced ${describe([...replaced])}`;
  if (problems.length === 0) toast(done, "info");
  else
    toast(
      `${done}, and left out ${count(problems.length, "file")}. ${problems.sort().slice(0, NAMED_FILES).join(" ")}`,
    );
}

/** Gives the reason if it leaves the file as it is. */
async function replaceInFile(
  { workspace: { env }, editors }: Ide,
  path: string,
  matches: SearchMatch[],
  context: Context,
) {
  if (editors.copies.all.value.some((copy) => copy.path === path && copy.dirty.value)) return "It has unsaved text.";
  const contents = await readContents(env, path, context);
  if (contents.kind !== "text") return contents.kind === "refused" ? `${contents.reason}.` : "It is an image.";

  const lines = contents.text.split("\n");
  for (const { line, text, ranges, replacements, offset } of matches) {
    if (offset !== undefined || !replacements) return `Line ${line} is too long.`;
    const old = lines[line - 1];
    // With mixed line ends, a line here still has its CR.
    if (old !== text && old !== `${text}\r`) return CHANGED;
    lines[line - 1] = ranges.reduceRight(
      (edited, [start, end], index) => edited.slice(0, start) + replacements[index] + edited.slice(end),
      old,
    );
  }
  const content = encode({ text: lines.join("\n"), format: contents.format });
  const { saved } = await unwrap(env.saveFile(path, content, { ifUnchanged: contents.info }, context));
  return saved ? undefined : CHANGED;
}
