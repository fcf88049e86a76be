/** The unsaved text of one workspace, in IndexedDB. */
import { compile } from "@earendil-works/pi-schema";
import { createStore, promisifyRequest } from "idb-keyval";
import type { DraftChange, DraftKey, DraftStore, StoredDraft } from "../editor/copies/ports.ts";
import { Draft, PREFIX } from "./formats.ts";
import { isOtherSpelling } from "./workspace-key.ts";

const DATABASE = `${PREFIX}drafts`;
const transact = createStore(DATABASE, "drafts");

/** The id of a draft from the first release, which kept one for each file under a key without an id. */
const NO_ID = "";

/** For a page that has no workspace open. */
export async function draftsOfAllWorkspaces(): Promise<
  { key: string; target: string; path: string; content: string }[]
> {
  // Opening the database would create it, in a browser that has just been told to forget everything.
  if (!(await indexedDB.databases()).some(({ name }) => name === DATABASE)) return [];
  return transact("readonly", async (store) => {
    const [keys, values] = await Promise.all([
      promisifyRequest(store.getAllKeys()),
      promisifyRequest<unknown[]>(store.getAll()),
    ]);
    const { check } = compile(Draft);
    return values.flatMap((value, index) => {
      const [workspace = "", path = ""] = keys[index] as string[];
      const [, target] = JSON.parse(workspace);
      return check(value) ? [{ key: JSON.stringify(keys[index]), target, path, content: value.content }] : [];
    });
  });
}

export class Drafts implements DraftStore {
  private readonly otherTabs: BroadcastChannel;
  private askedToPersist = false;

  /** `onChange` is told what other tabs do to the store. */
  constructor(
    private readonly workspace: string,
    onChange: (change: DraftChange) => void,
  ) {
    this.otherTabs = new BroadcastChannel(`${PREFIX}draft-changes/${workspace}`);
    this.otherTabs.onmessage = ({ data }: MessageEvent<DraftChange>) => onChange(data);
  }

  async all(): Promise<StoredDraft[]> {
    await this.adoptOtherSpellings();
    return transact("readonly", async (store) => {
      // Arrays sort after every string.
      const range = IDBKeyRange.bound([this.workspace], [this.workspace, []]);
      const [keys, values] = await Promise.all([
        promisifyRequest(store.getAllKeys(range)),
        promisifyRequest<unknown[]>(store.getAll(range)),
      ]);
      const { check } = compile(Draft);
      return values.flatMap((value, index) => {
        const [, path = "", id = NO_ID] = keys[index] as string[];
        return check(value) ? [{ ...value, path, id }] : [];
      });
    });
  }

  async apply({ removed, added }: DraftChange): Promise<void> {
    if (added) this.askToPersist();
    await transact("readwrite", (store) => {
      if (added) {
        const { path, id, ...draft } = added;
        store.put(draft, this.keyOf({ path, id }));
      }
      for (const key of removed) store.delete(this.keyOf(key));
      // Left alone, the commit would wait for another turn of a page that may be closing.
      store.transaction.commit();
      return promisifyRequest(store.transaction);
    });
    if (removed.length > 0) this.otherTabs.postMessage({ removed, added });
    for (const { path, id } of removed) if (id === NO_ID) this.tellFirstRelease(path);
  }

  /** Moves drafts here that were stored under another spelling of the relay's address. None replaces another. */
  private adoptOtherSpellings(): Promise<void> {
    return transact("readwrite", async (store) => {
      for (const key of (await promisifyRequest(store.getAllKeys())) as string[][]) {
        const [workspace = "", path = "", id = NO_ID] = key;
        if (!isOtherSpelling(workspace, this.workspace)) continue;
        store.put(await promisifyRequest(store.get(key)), this.keyOf({ path, id: `${id}@${workspace}` }));
        store.delete(key);
      }
      await promisifyRequest(store.transaction);
    });
  }

  private keyOf({ path, id }: DraftKey): string[] {
    return id === NO_ID ? [this.workspace, path] : [this.workspace, path, id];
  }

  /** A tab that still runs the first release stores its text again when it hears that its draft is gone. */
  private tellFirstRelease(path: string): void {
    const channel = new BroadcastChannel(`${PREFIX}drafts/${this.workspace}`);
    channel.postMessage([path, true]);
    channel.close();
  }

  /** A browser that is short of space may otherwise evict drafts. Firefox asks the user, so wait until there is one. */
  private askToPersist(): void {
    // A page on plain HTTP has no `navigator.storage`.
    if (!this.askedToPersist) navigator.storage?.persist().catch(() => {});
    this.askedToPersist = true;
  }
}
