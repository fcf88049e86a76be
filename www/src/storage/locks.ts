/** Keeps two tabs from using one thing. */
import { PREFIX } from "./formats.ts";

/** After a reload, the old page may hold its locks a moment longer. */
export const HANDOVER_MS = 1500;

/**
 * Takes a lock for the life of the page, or gives false after `waitMs`. A page on plain HTTP, loopback aside, has no
 * locks and is taken to be alone.
 */
export function holdLock(name: string, waitMs?: number): Promise<boolean> {
  if (!navigator.locks) return Promise.resolve(true);
  return new Promise((resolve) => {
    const options = waitMs === undefined ? {} : { signal: AbortSignal.timeout(waitMs) };
    navigator.locks
      .request(PREFIX + name, options, () => {
        resolve(true);
        return new Promise(() => {});
      })
      .catch((error: Error) => resolve(error.name === "SecurityError"));
  });
}

/** Whether another tab has a session. Each holds the lock of its ticket. */
export async function hasOtherTabs(): Promise<boolean> {
  const { held = [] } = (await navigator.locks?.query()) ?? {};
  return new Set(held.filter(({ name }) => name?.startsWith(PREFIX)).map(({ clientId }) => clientId)).size > 1;
}
