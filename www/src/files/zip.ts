/** A folder of the host as a zip file, made in the browser. */
import type { Context } from "@earendil-works/chord/context";
import type { FileInfo } from "@earendil-works/pi-durable/env";
import { downloadZip } from "client-zip";
import type { RemoteExecutionEnv } from "pi-env-web";
import { count } from "../ui/format.ts";
import { explain, unwrap } from "../workspace/errors.ts";
import { join, parentOf, relativeTo, visible } from "../workspace/paths.ts";
import { readBlob } from "../workspace/reading.ts";
import { forEachInParallel } from "../workspace/timing.ts";

const MOST_ENTRIES = 100_000;
/** Enough to hide the round trips of small files and folders. */
const PARALLEL_CALLS = 32;
/** A file up to this size is read in one call, and held as it is. */
const SMALL_FILE_BYTES = 64 << 10;

type Entry = Pick<FileInfo, "path" | "kind" | "size" | "mtimeMs">;

/** The files and folders below `top`, and the paths that a zip cannot hold. `onSize` ends the walk by throwing. */
export async function listFolder(
  env: RemoteExecutionEnv,
  top: string,
  context: Context,
  onSize: (bytes: number) => void,
) {
  const entries: Entry[] = [{ path: top, kind: "directory", size: 0, mtimeMs: Date.now() }];
  const leftOut: string[] = [];
  let [level, totalBytes] = [[top], 0];
  while (level.length > 0) {
    const next: string[] = [];
    await forEachInParallel(level, PARALLEL_CALLS, async (folder) => {
      const listing = unwrap(env.listDir(folder, context, (name) => leftOut.push(join(folder, name))));
      for (const info of await listing.catch(blame(top, folder))) {
        const path = join(folder, info.name);
        if (info.kind === "symlink") leftOut.push(path);
        else entries.push({ ...info, path });
        if (info.kind === "directory") next.push(path);
        if (info.kind === "file") totalBytes += info.size;
      }
      if (entries.length > MOST_ENTRIES)
        throw new Error(`It has over ${count(MOST_ENTRIES, "entry", "entries")}; use scp for it`);
      onSize(totalBytes);
    });
    level = next;
  }
  return { entries, leftOut };
}

/** The files are stored without compression, below one folder with the name of `top`. */
export async function zipOf(
  env: RemoteExecutionEnv,
  top: string,
  entries: Entry[],
  context: Context,
  advance: (bytes: number) => void,
): Promise<Blob> {
  async function read({ path, size }: Entry) {
    if (size > SMALL_FILE_BYTES) return readBlob(env, path, context, advance);
    const content = await unwrap(env.readBinaryFile(path, context));
    advance(content.length);
    return content;
  }
  async function* members() {
    for (let start = 0; start < entries.length; start += PARALLEL_CALLS) {
      const batch = entries.slice(start, start + PARALLEL_CALLS).map(async (entry) => {
        const member = { name: relativeTo(parentOf(top), entry.path), lastModified: new Date(entry.mtimeMs) };
        return entry.kind === "file" ? { ...member, input: await read(entry).catch(blame(top, entry.path)) } : member;
      });
      yield* await Promise.all(batch).catch((error: unknown) => {
        failure = error;
        throw error;
      });
    }
  }
  // A browser turns the failure of a response's stream into a bare "Failed to fetch".
  let failure: unknown;
  return downloadZip(members())
    .blob()
    .catch((error: unknown) => Promise.reject(failure ?? error));
}

/** Rethrows an error with the name of the file that it is about. */
const blame = (top: string, path: string) => (error: unknown) =>
  Promise.reject(new Error(`At ${visible(relativeTo(parentOf(top), path))}: ${explain(error)}`));
