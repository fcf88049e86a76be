/** What a `write` or an `edit` would do to the file as it is now. */
import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
import type { ToolCall } from "@earendil-works/pi-ai";
import { createPatch } from "diff";
import { bytes } from "../ui/format.ts";
import { type PatchLine, parsePatch, replacement } from "../ui/patch.tsx";
import { codeOf, explain, unwrap } from "../workspace/errors.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { editsOf, field, pathOfCall } from "./tool-arguments.ts";

const MOST_COMPARED_BYTES = 2 << 20;
/** Comparing two long texts with nothing in common could freeze the page. */
const COMPARING_LIMIT_MS = 1000;

/** All that the call itself says. */
export function statedChange(call: ToolCall): PatchLine[] {
  if (call.name === "write") return replacement("", field(call.arguments, "content"));
  return call.name === "edit" ? editsOf(call).flatMap(({ oldText, newText }) => replacement(oldText, newText)) : [];
}

export async function proposedChange({ env }: Workspace, call: ToolCall): Promise<PatchLine[]> {
  const withNote = (text: string): PatchLine[] => [{ kind: "note", text }, ...statedChange(call)];
  let before: string;
  try {
    const real = await unwrap(env.canonicalPath(pathOfCall(call), context));
    const { size, kind } = await unwrap(env.fileInfo(real, context));
    if (kind !== "file") return withNote("This is not a regular file.");
    if (size > MOST_COMPARED_BYTES) return withNote(`The file has ${bytes(size)} now, which is too much to compare.`);
    before = await unwrap(env.readTextFile(real, context));
  } catch (error) {
    return withNote(codeOf(error) === "not_found" ? "A new file" : `What it holds now is unknown. ${explain(error)}`);
  }
  const after = call.name === "write" ? field(call.arguments, "content") : edited(before, call);
  if (after === undefined) return statedChange(call);
  if (after === before) return [{ kind: "note", text: "The file would stay as it is." }];
  const patch = createPatch("", before, after, "", "", { context: 3, timeout: COMPARING_LIMIT_MS });
  return patch === undefined ? replacement(before, after) : parsePatch(patch);
}

/** Undefined unless each old text stands exactly once. Pi's tool then matches loosely, or refuses. */
function edited(text: string, call: ToolCall): string | undefined {
  const places = editsOf(call).map((edit) => ({ ...edit, at: text.indexOf(edit.oldText) }));
  if (places.length === 0 || places.some(({ at, oldText }) => at === -1 || at !== text.lastIndexOf(oldText)))
    return undefined;
  places.sort((one, other) => other.at - one.at);
  return places.reduce(
    (rest, { at, oldText, newText }) => rest.slice(0, at) + newText + rest.slice(at + oldText.length),
    text,
  );
}
