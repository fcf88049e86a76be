/** Reads the arguments of a tool call. A model may send anything there. */
import type { ToolCall } from "@earendil-works/pi-ai";

export function field(from: unknown, name: string): string {
  const value = (from as Record<string, unknown> | null | undefined)?.[name];
  return typeof value === "string" ? value : "";
}

/** The path as Pi's tools take it: without a leading `@`, and with every kind of space as a plain one. */
export function pathOfCall(call: Pick<ToolCall, "arguments">): string {
  return field(call.arguments, "path")
    .replace(/^@/, "")
    .replace(/[\u00a0\u2000-\u200a\u202f\u205f\u3000]/g, " ");
}

export function editsOf({ arguments: given }: ToolCall): { oldText: string; newText: string }[] {
  const edits = [given, ...(Array.isArray(given.edits) ? given.edits : [])];
  const pairs = edits.map((edit) => ({ oldText: field(edit, "oldText"), newText: field(edit, "newText") }));
  return pairs.filter(({ oldText, newText }) => oldText || newText);
}
