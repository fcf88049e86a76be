/** The key under which a folder's data is stored. The first release put the relay's address in it as it was typed. */
import { relayKey } from "../connect/address.ts";
import { PREFIX } from "./formats.ts";

export function workspaceKey(url: string, target: string, root: string): string {
  return JSON.stringify([relayKey(url), target, root]);
}

/** Whether `stored` is the workspace key `key` with another spelling of the relay. */
export function isOtherSpelling(stored: string, key: string): boolean {
  try {
    const [url, target, root] = JSON.parse(stored) as [string, string, string];
    return stored !== key && workspaceKey(url, target, root) === key;
  } catch {
    return false;
  }
}

/** Copies tabs, open folders and the like from other spellings to `key`, where it has none of its own. */
export function adoptOtherSpellings(key: string): void {
  try {
    for (const area of [localStorage, sessionStorage]) {
      for (const [name, value] of Object.entries<string>(area)) {
        const start = name.indexOf("[");
        if (!name.startsWith(PREFIX) || !isOtherSpelling(name.slice(start), key)) continue;
        const ownName = name.slice(0, start) + key;
        if (area.getItem(ownName) === null) area.setItem(ownName, value);
      }
    }
  } catch (error) {
    console.warn("cannot take over the settings of another spelling of the relay", error);
  }
}
