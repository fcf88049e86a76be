/** The host's files, as the editor reads and writes them. */
import type { Context } from "@earendil-works/chord/context";
import { codeOf, unwrap } from "../workspace/errors.ts";
import { baseName } from "../workspace/paths.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { readContents } from "./contents.ts";
import { type Disk, type OnDisk, type ReadOptions, sameVersion } from "./copies/ports.ts";

export function hostDisk(workspace: Workspace): Disk {
  const { env } = workspace;

  async function versionOf(path: string, context: Context) {
    const info = await unwrap(env.fileInfo(path, context));
    if (info.kind !== "symlink") return info;
    return unwrap(env.fileInfo(await unwrap(env.canonicalPath(path, context)), context));
  }

  async function read(path: string, options: ReadOptions, context: Context): Promise<OnDisk | undefined> {
    try {
      if (options.unless && sameVersion(await versionOf(path, context), options.unless)) return undefined;
      return await readContents(env, path, context, options.onProgress);
    } catch (error) {
      // The other two codes mean that a folder has the file's name now, or a file has its folder's.
      const isGone =
        codeOf(error) === "not_found" ||
        (!options.isFirstRead && ["not_directory", "is_directory"].includes(codeOf(error) ?? ""));
      if (isGone) return { kind: "missing", info: null };
      throw error;
    }
  }

  return {
    read(path, options) {
      const title = `${options.isFirstRead ? "Open" : "Check"} ${workspace.label(path)}`;
      return workspace.act(title, (context) => read(path, options, context), options.signal);
    },

    async write(path, content, expected) {
      const ifUnchanged = expected && { ...expected, path, name: baseName(path), kind: "file" as const };
      const { saved, info } = await workspace.act(`Save ${workspace.label(path)}`, (context) =>
        unwrap(env.saveFile(path, content, { ifUnchanged }, context)),
      );
      return saved ? info : undefined;
    },
  };
}
