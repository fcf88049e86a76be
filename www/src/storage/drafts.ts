/** The unsaved text of one workspace, in IndexedDB. */
import { compile } from "@earendil-works/pi-schema";
import { createStore, promisifyRequest } from "idb-keyval";
import { Draft, PREFIX } from "./formats.ts";

const transact = createStore(`${PREFIX}drafts`, "drafts");

export class Drafts {
  private readonly otherTabs: BroadcastChannel;

  /** `onTaken` is told when another tab replaces or removes a draft. */
  constructor(
    private readonly workspace: string,
    onTaken: (path: string, removed: boolean) => void,
  ) {
    this.otherTabs = new BroadcastChannel(`${PREFIX}drafts/${workspace}`);
    this.otherTabs.onmessage = ({ data }: MessageEvent<[string, boolean]>) => onTaken(...data);
  }

  /** By path. */
  all(): Promise<Map<string, Draft>> {
    return transact("readonly", async (store) => {
      // Arrays sort after every string.
      const range = IDBKeyRange.bound([this.workspace], [this.workspace, []]);
      const [keys, values] = await Promise.all([
        promisifyRequest(store.getAllKeys(range)),
        promisifyRequest<unknown[]>(store.getAll(range)),
      ]);
      const { check } = compile(Draft);
      const drafts = new Map<string, Draft>();
      for (const [index, value] of values.entries()) {
        if (check(value)) drafts.set(String((keys[index] as string[])[1]), value);
      }
      return drafts;
    });
  }

  /** `undefined` removes the draft. */
  async put(path: string, draft: Draft | undefined): Promise<void> {
    await transact("readwrite", (store) => {
      if (draft) store.put(draft, [this.workspace, path]);
      else store.delete([this.workspace, path]);
      // Left alone, the commit would wait for another turn of a page that may be closing.
      store.transaction.commit();
      return promisifyRequest(store.transaction);
    });
    this.otherTabs.postMessage([path, draft === undefined]);
  }
}
