/** What the state machine in this folder needs from outside: the host's disk, and the browser's store of drafts. */
import type { FileInfo } from "@earendil-works/pi-durable/env";
import type { Draft } from "../../storage/formats.ts";
import type { Contents } from "../contents.ts";

export type Version = Pick<FileInfo, "size" | "mtimeMs">;
export type OnDisk = Contents | { kind: "missing"; info: null };

export const sameVersion = (a: Version | null, b: Version | null) => a?.size === b?.size && a?.mtimeMs === b?.mtimeMs;

export interface ReadOptions {
  /** If the file still has this size and time, it is not read, and the result is `undefined`. */
  unless?: Version;
  /** Nothing of the file is shown yet, so the user is waiting for this read. */
  isFirstRead: boolean;
  onProgress?(done: number, total: number): void;
  signal: AbortSignal;
}

export interface Disk {
  read(path: string, options: ReadOptions): Promise<OnDisk | undefined>;
  /** Writes only over the version `expected`, or with `null` only if there is no file. Gives the new version if so. */
  write(path: string, content: string, expected: Version | null): Promise<Version | undefined>;
}

/** A stored draft never changes, so removing one by its key cannot remove text that another tab has stored since. */
export interface DraftKey {
  path: string;
  /** Later drafts have ids that sort later. */
  id: string;
}

export type StoredDraft = Draft & DraftKey;

/** One atomic change to the store. If it has both parts, `added` is a later state of what was `removed`. */
export interface DraftChange {
  removed: DraftKey[];
  added?: StoredDraft;
}

export interface DraftStore {
  /** A change that removes a draft also goes to `Copies.handleDraftChange` in every other browser tab. */
  apply(change: DraftChange): Promise<void>;
}

export interface Ports {
  disk: Disk;
  drafts: DraftStore;
  /** Told when unsaved text could not be stored. */
  onStoreFailure(error: unknown): void;
}
