/** Signals that outlive the page. Storage may be full, blocked or damaged; the page then works from memory. */
import { compile, type Schema } from "@earendil-works/pi-schema";
import { effect, type Signal, signal } from "@preact/signals";
import { PREFIX } from "./formats.ts";

type Area = "localStorage" | "sessionStorage";

export function load<T>(area: Area, key: string, format: Schema<T>): T | undefined {
  try {
    const value: unknown = JSON.parse(window[area].getItem(PREFIX + key) ?? "null");
    return compile(format).check(value) ? (value as T) : undefined;
  } catch {
    return undefined;
  }
}

/** `undefined` removes the key. */
export function store(area: Area, key: string, value: unknown): void {
  try {
    if (value === undefined) window[area].removeItem(PREFIX + key);
    else window[area].setItem(PREFIX + key, JSON.stringify(value));
  } catch (error) {
    console.warn(`cannot keep "${key}" in ${area}`, error);
  }
}

export function stored<T>(area: Area, key: string, format: Schema<T>, initial: T): Signal<T> {
  const value = signal(load(area, key, format) ?? initial);
  let changed = false;
  effect(() => {
    const current = value.value;
    if (changed) store(area, key, current);
    changed = true;
  });
  return value;
}

/** Removes all of ours. A database that is open goes once the page has. */
export async function forgetEverything(): Promise<void> {
  for (const { name } of await indexedDB.databases()) if (name?.startsWith(PREFIX)) indexedDB.deleteDatabase(name);
  for (const name of (await globalThis.caches?.keys()) ?? [])
    if (name.startsWith("pi-env-ide/")) await caches.delete(name);
  await (await navigator.serviceWorker?.getRegistration())?.unregister();
  for (const area of [localStorage, sessionStorage]) {
    for (const key of Object.keys(area)) if (key.startsWith(PREFIX)) area.removeItem(key);
  }
}
