/**
 * A terminal is named `ide-NUMBER-TIME-FOLDER`. Its job outlives this page, so later releases must read these names.
 * One that the agent has started has `agent` before `FOLDER`. The first release kept terminals in the relay, as `ide-NUMBER-TIME`.
 */

export const NAME_PREFIX = "ide-";

/** The time tells it from a terminal of that number that is still being closed, or that another device is opening. */
export const newName = (number: number, root: string, byAgent = false) =>
  `${NAME_PREFIX}${number}-${Date.now().toString(36)}${byAgent ? "-agent" : ""}-${hashOf(root)}`;

export const isByAgent = (name: string) => name.split("-").length === 5;

/** The number on its tab, or undefined if the name is not one of ours. */
export function numberOf(name: string): number | undefined {
  const digits = /^ide-(\d{1,9})-/.exec(name)?.[1];
  return digits === undefined ? undefined : Number(digits);
}

export const isOfFolder = (name: string, root: string) => name.endsWith(`-${hashOf(root)}`);

/** FNV-1a. A path may be too long for a name, and a page on plain HTTP has no `crypto.subtle`. */
function hashOf(text: string): string {
  const hash = new TextEncoder().encode(text).reduce((sum, byte) => Math.imul(sum ^ byte, 0x01000193), 0x811c9dc5);
  return (hash >>> 0).toString(36);
}
