/** A conversation in IndexedDB, for a host or a token that cannot keep it. One tab at a time may open it. */
import { IndexedDbStorage } from "@earendil-works/pi-durable/storage/indexeddb";
import { promisifyRequest } from "idb-keyval";
import { PREFIX } from "../storage/formats.ts";
import type { Workspace } from "../workspace/workspace.ts";

const databaseOf = ({ key }: Workspace) => `${PREFIX}agent/${key}`;

export async function hasBrowserStorage(workspace: Workspace): Promise<boolean> {
  return (await indexedDB.databases()).some(({ name }) => name === databaseOf(workspace));
}

export const openBrowserStorage = (workspace: Workspace) => IndexedDbStorage.open(databaseOf(workspace));

export const deleteBrowserStorage = (workspace: Workspace) => IndexedDbStorage.delete(databaseOf(workspace));

/** Waits until no other tab uses the conversation, and gives the function that lets the next one in. */
export function lockBrowserStorage(workspace: Workspace): Promise<() => void> {
  const name = databaseOf(workspace);
  // A page on plain HTTP has no Web Locks.
  if (!navigator.locks) return lockWithDatabase(`${name}/lock`);
  return new Promise((resolve, reject) => {
    navigator.locks.request(name, () => new Promise<void>((release) => resolve(release))).catch(reject);
  });
}

/** IndexedDB holds an upgrade back until every other tab has closed the database, so an upgrade is a lock. */
async function lockWithDatabase(name: string): Promise<() => void> {
  for (;;) {
    const current = await promisifyRequest(indexedDB.open(name));
    current.close();
    const request = indexedDB.open(name, current.version + 1);
    let hasUpgraded = false;
    request.onupgradeneeded = () => {
      hasUpgraded = true;
    };
    // Another tab may have taken this version, or a later one, first.
    const database = await promisifyRequest(request).catch((error: Error) =>
      error.name === "VersionError" ? undefined : Promise.reject(error),
    );
    if (database && hasUpgraded) return () => database.close();
    database?.close();
  }
}
