/**
 * The `FileSystem` that Pi's JSONL storage works on. Reads come from a copy that the host has sent in one piece, and the
 * writes of a commit travel together. So opening costs one round trip, and so does each commit.
 */
import { err, FileError, type FileSystem, ok, type Result } from "@earendil-works/pi-durable/env";

/** One step of a commit, as the host tool `storage` takes it. */
export interface FileChange {
  file: string;
  action: "append" | "replace" | "remove";
  text?: string;
}

/** Pi ends each commit with an append to this file. What it wrote before counts only once that is there. */
const COMMIT_LOG = "main.jsonl";

/**
 * `files` has the pieces of each file by its name. Pi reads only while it opens, so writes leave `files` alone.
 * `commit` resolves when the changes are on the host's disk.
 */
export function mirroredFiles(
  files: ReadonlyMap<string, readonly Uint8Array<ArrayBuffer>[]>,
  commit: (changes: FileChange[]) => Promise<void>,
): FileSystem {
  // Pi's tidying after a commit waits here for the next one. If it is lost, the next open does it again.
  const queued: FileChange[] = [];
  const staged = new Map<string, string>();
  const queue = async (change: FileChange): Promise<Result<void, FileError>> => {
    queued.push(change);
    return ok(undefined);
  };
  const blobOf = (file: string) => new Blob([...(files.get(file) ?? [])]);
  const missing = (file: string) =>
    err<never, FileError>(new FileError("not_found", `the storage has no ${file}`, file));
  const infoOf = (name: string) => ({ name, path: name, kind: "file", size: blobOf(name).size, mtimeMs: 0 }) as const;

  const used: Partial<FileSystem> = {
    absolutePath: async () => ok(""),
    joinPath: async (parts) => ok(parts.join("")),
    createDir: async () => ok(undefined),
    listDir: async () => ok([...files.keys()].map(infoOf)),
    fileInfo: async (file) => (files.has(file) ? ok(infoOf(file)) : missing(file)),
    readBinaryFile: async (file) =>
      files.has(file) ? ok(new Uint8Array(await blobOf(file).arrayBuffer())) : missing(file),
    truncateFile: async (file, size) =>
      queue({ file, action: "replace", text: await blobOf(file).slice(0, size).text() }),
    remove: (file) => queue({ file, action: "remove" }),
    // Pi writes a whole file only to rename it over another.
    async writeFile(file, content) {
      staged.set(file, content as string);
      return ok(undefined);
    },
    async renameFile(from, file) {
      const text = staged.get(from);
      staged.delete(from);
      return text === undefined ? missing(from) : queue({ file, action: "replace", text });
    },
    async appendFile(file, content) {
      queued.push({ file, action: "append", text: content as string });
      if (file === COMMIT_LOG) await commit(queued.splice(0));
      return ok(undefined);
    },
  };
  return used as FileSystem;
}
