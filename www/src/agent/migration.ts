/** Moves a conversation that this browser has stored to the host. The browser's copy goes only once the host has it. */
import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
import {
  type Cursor,
  type DocumentQuery,
  defineEntry,
  type Page,
  type Storage,
  type StorageWrite,
} from "@earendil-works/pi-durable";
import { openHostStorage } from "pi-env-web/durable";
import { HANDOVER_MS } from "../storage/locks.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { deleteBrowserStorage, findBrowserStorage, lockBrowserStorage, openBrowserStorage } from "./browser-storage.ts";

/** Points to a conversation that came from a browser when the host had one already. It has a storage of its own. */
export const MovedEntry = defineEntry<{ storage: string }>("ide.moved");

const PAGE_SIZE = 1000;

/** Moves it into `target` if that is empty. Otherwise `noteMoved` must store the name of the storage that it went to. */
export async function moveToHost(
  workspace: Workspace,
  target: Storage,
  noteMoved: (storage: string) => Promise<unknown>,
): Promise<void> {
  if (!(await findBrowserStorage(workspace))) return;
  const locked = lockBrowserStorage(workspace);
  try {
    // A tab that still uses it keeps it, and it moves at a later visit.
    if (!(await Promise.race([locked, new Promise((resolve) => setTimeout(resolve, HANDOVER_MS))]))) return;
    const source = await openBrowserStorage(workspace);
    const writes = await contentOf(source).finally(() => source.close(context));
    if (writes.some(({ type }) => type === "entry")) {
      const { items: existing } = await target.scanConversations({}, 1, undefined, context);
      if (existing.length === 0) await store(target, writes);
      else await noteMoved(await storeApart(workspace, writes));
    }
    await deleteBrowserStorage(workspace);
  } finally {
    void locked.then((release) => release());
  }
}

/** Records refer to each other by ids that every storage counts from 1, so two storages cannot be merged. */
async function storeApart(workspace: Workspace, writes: StorageWrite[]): Promise<string> {
  const name = `ide-moved/${crypto.getRandomValues(new Uint32Array(2)).join("-")}${workspace.root}`;
  const connection = workspace.session.dial();
  try {
    await store(await (await openHostStorage(connection, { name, claim: "always" })).open(context), writes);
  } finally {
    void connection.close();
  }
  return name;
}

/** One commit, so that the host has all of it or nothing. */
async function store(target: Storage, writes: StorageWrite[]): Promise<void> {
  const result = await target.commit([writes], () => {}, context);
  if (result.kind === "refused") throw result.refused;
}

/** The writes that rebuild every record, and every document as it is now. */
async function contentOf(source: Storage): Promise<StorageWrite[]> {
  const conversations = await allOf((cursor) => source.scanConversations({}, PAGE_SIZE, cursor, context));
  const tasks = await allOf((cursor) => source.scanTasks({}, PAGE_SIZE, cursor, context));
  const submissions = await allOf((cursor) => source.scanSubmissions({}, PAGE_SIZE, cursor, context));
  const writes: StorageWrite[] = [
    ...conversations.map((value) => ({ type: "conversation", value }) as const),
    ...tasks.map((value) => ({ type: "task", value }) as const),
    ...submissions.map((value) => ({ type: "submission", value }) as const),
  ];
  for (const { id } of conversations) {
    const query = { conversationId: id, order: "ascending" } as const;
    const entries = await allOf((cursor) => source.scanEntries(query, PAGE_SIZE, cursor, context));
    // A fork also lists the entries of its parent.
    for (const value of entries) if (value.conversationId === id) writes.push({ type: "entry", value });
  }

  const scopes: DocumentQuery["scope"][] = [
    { kind: "session" },
    ...conversations.map(({ id }) => ({ kind: "conversation", conversationId: id }) as const),
    ...tasks
      .filter(({ state }) => state.status !== "terminal")
      .map(({ id }) => ({ kind: "task", taskId: id }) as const),
  ];
  for (const scope of scopes) {
    const query = { scope, at: "current" } as const;
    for (const found of await allOf((cursor) => source.scanDocuments(query, PAGE_SIZE, cursor, context))) {
      const { createdAt: _, retiredAt: __, ...record } = found;
      const stored = await source.document(record.id, "current", context);
      if (!stored) continue;
      writes.push({
        type: "document.create",
        record,
        content: { kind: "base", version: stored.version, value: stored.value },
      });
    }
  }
  return writes;
}

async function allOf<T>(scan: (cursor: Cursor | undefined) => Promise<Page<T, Cursor>>): Promise<T[]> {
  const all: T[] = [];
  let cursor: Cursor | undefined;
  do {
    const page = await scan(cursor);
    all.push(...page.items);
    cursor = page.next;
  } while (cursor);
  return all;
}
