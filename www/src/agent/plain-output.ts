/** A program's output as it would stand in a terminal, without colours. */

// biome-ignore lint/suspicious/noControlCharactersInRegex: escape sequences begin with one.
const ESCAPES = /\x1b(\[[\d;?]*[a-zA-Z]|\][^\x07\x1b]*(\x07|\x1b\\)|[=>])/g;

export function plainOutput(text: string): string {
  const lines = text.replace(ESCAPES, "").split("\n");
  // A progress bar goes back to the start of its line and draws it again.
  return lines
    .map((line) => line.split("\r").findLast((part) => part !== "") ?? "")
    .join("\n")
    .trimEnd();
}
