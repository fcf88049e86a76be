/** A conversation in IndexedDB, for a host or a token that cannot keep it. One tab at a time may open it. */
import { IndexedDbStorage } from "@earendil-works/pi-durable/storage/indexeddb";
import { promisifyRequest } from "idb-keyval";
import { PREFIX } from "../storage/formats.ts";
import { isOtherSpelling } from "../storage/workspace-key.ts";
import type { Workspace } from "../workspace/workspace.ts";

const NAME_START = `${PREFIX}agent/`;

const databaseOf = ({ key }: Workspace) => NAME_START + key;

/** The name of the workspace's conversation in this browser, if it has one under any spelling of the relay. */
export async function findBrowserStorage(workspace: Workspace): Promise<string | undefined> {
  const names = (await indexedDB.databases()).flatMap(({ name }) => (name?.startsWith(NAME_START) ? [name] : []));
  if (names.includes(databaseOf(workspace))) return databaseOf(workspace);
  return names.find((name) => isOtherSpelling(name.slice(NAME_START.length), workspace.key));
}

export async function openBrowserStorage(workspace: Workspace): Promise<IndexedDbStorage> {
  return IndexedDbStorage.open((await findBrowserStorage(workspace)) ?? databaseOf(workspace));
}

export async function deleteBrowserStorage(workspace: Workspace): Promise<void> {
  await IndexedDbStorage.delete((await findBrowserStorage(workspace)) ?? databaseOf(workspace));
}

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
