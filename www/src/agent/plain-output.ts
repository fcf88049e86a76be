/** A program's output as it would stand in a terminal, without colours. */

// biome-ignore lint/suspicious/noControlCharactersInRegex: escape sequences begin with one.
const ESCAPES = /\x1b(\[[\d;?]*[a-zA-Z]|\][^\x07\x1b]*(\x07|\x1b\\)|[=>])/g;

export const plainOutput = (text: string) => lastStates(text.replace(ESCAPES, "")).trimEnd();

/** A progress bar goes back to the start of its line and draws it again. This keeps what it drew last. */
export function lastStates(text: string): string {
  const lastState = (line: string) => line.split("\r").findLast((part) => part !== "") ?? "";
  return text.split("\n").map(lastState).join("\n");
}
