/** What the user does to files and folders. None of it replaces a file without asking. */
import { type Context, withoutAbortSignal } from "@earendil-works/chord/context";
import type { ExecutionEnv } from "@earendil-works/pi-durable/env";
import type { Ide } from "../shell/ide.ts";
import { askName, confirm } from "../ui/dialog.tsx";
import { toast } from "../ui/toast.tsx";
import { explainChange, unwrap } from "../workspace/errors.ts";
import { baseName, fromVisible, isWithin, join, parentOf, visible, withSlashes } from "../workspace/paths.ts";
import { chooseFolder } from "./folder-picker.tsx";
import type { Entry } from "./tree.ts";

const TAKEN = "That name is taken.";

/** Asks for a name below `folder`, which may hold slashes, and gives it to `use` if nothing has it. */
async function withNewPath(
  { workspace, tree }: Ide,
  folder: string,
  question: { title: string; action: string; original?: string },
  use: (path: string, context: Context) => Promise<string | undefined>,
): Promise<void> {
  const { env } = workspace;
  const { title, action, original = "" } = question;
  const closed = new AbortController();
  async function submit(typed: string) {
    if (typed === visible(original)) return undefined;
    const name = fromVisible(typed, original);
    if (name.split("/").some((part) => ["", ".", ".."].includes(part))) {
      return "No part of a name may be empty, “.” or “..”.";
    }
    const path = join(folder, name);
    return workspace
      .act(
        `${action} ${workspace.label(path)}`,
        async (context) => {
          if (await unwrap(env.exists(path, context))) return TAKEN;
          const problem = await inNewFolders(env, folder, path, context, () => use(path, context));
          // The watcher would say so too, a little later.
          tree.changed([join(folder, name.split("/")[0] ?? name)]);
          if (!problem) tree.reveal(path);
          return problem;
        },
        closed.signal,
      )
      .catch(explainChange);
  }
  await askName({ title, action, submit, initial: visible(original), hint: `In ${workspace.label(folder)}` });
  closed.abort();
}

/** Makes the folders between `top` and `path` for `use`. If that fails or names a problem, they go again. */
async function inNewFolders(
  env: ExecutionEnv,
  top: string,
  path: string,
  context: Context,
  use: () => Promise<string | undefined>,
): Promise<string | undefined> {
  const between: string[] = [];
  for (let folder = parentOf(path); folder !== top; folder = parentOf(folder)) between.push(folder);
  const present = await Promise.all(between.map((folder) => unwrap(env.exists(folder, context))));
  const missing = between.filter((_, index) => !present[index]);
  let succeeded = false;
  try {
    if (missing.length > 0) await unwrap(env.createDir(parentOf(path), { recursive: true }, context));
    const problem = await use();
    succeeded = problem === undefined;
    return problem;
  } finally {
    const unaborted = withoutAbortSignal(context);
    for (const folder of succeeded ? [] : missing) {
      // Only a recursive removal takes a folder, so check that nothing has arrived in it.
      const entries = await env.listDir(folder, unaborted);
      if (entries.ok && entries.value.length === 0) await env.remove(folder, { recursive: true }, unaborted);
    }
  }
}

export async function createFile(ide: Ide, folder: string): Promise<void> {
  let created: string | undefined;
  await withNewPath(ide, folder, { title: "New file", action: "Create" }, async (path, context) => {
    const { saved } = await unwrap(ide.workspace.env.saveFile(path, "", { ifUnchanged: null }, context));
    if (!saved) return TAKEN;
    created = path;
    return undefined;
  });
  if (created) ide.editors.open(created);
}

export function createFolder(ide: Ide, folder: string): Promise<void> {
  return withNewPath(ide, folder, { title: "New folder", action: "Create" }, async (path, context) => {
    await unwrap(ide.workspace.env.createDir(path, { recursive: false }, context));
    return undefined;
  });
}

export function rename(ide: Ide, from: string): Promise<void> {
  const original = baseName(from);
  const question = { title: `Rename ${visible(original)}`, action: "Rename", original };
  return withNewPath(ide, parentOf(from), question, (to, context) => relocate(ide, from, to, context));
}

/** Asks for the folder. */
export async function pickAndMove(ide: Ide, from: string): Promise<void> {
  const question = { title: `Move ${visible(baseName(from))}`, action: "Move to", start: parentOf(from) };
  const folder = await chooseFolder(ide.workspace, question);
  if (folder !== undefined) await move(ide, from, folder);
}

export async function move(ide: Ide, from: string, typedFolder: string): Promise<void> {
  const { workspace, tree } = ide;
  const { env } = workspace;
  const name = workspace.label(from);
  const problem = await workspace
    .act(`Move ${name}`, async (context) => {
      const folder = withSlashes(await unwrap(env.absolutePath(typedFolder, context)), workspace.session.windows);
      const to = join(folder, baseName(from));
      if (to === from) return undefined;
      if (await unwrap(env.exists(to, context))) return `${workspace.label(folder)} already has that name.`;
      const refusal = await relocate(ide, from, to, context);
      tree.changed([to]);
      if (!refusal) tree.reveal(to);
      return refusal;
    })
    .catch(explainChange);
  if (problem) toast(`Cannot move ${name}. ${problem}`);
}

/** Renames on the host and in the page. Gives the reason if that cannot be done. */
async function relocate({ workspace, tree, editors }: Ide, from: string, to: string, context: Context) {
  if (isWithin(to, from)) return "Nothing can be put inside itself.";
  await unwrap(workspace.env.renameFile(from, to, context));
  tree.collapse(from);
  tree.changed([from]);
  editors.copies.moved(from, to);
  return undefined;
}

export async function remove({ workspace, tree, editors }: Ide, { key: path, kind }: Entry): Promise<void> {
  const what = { file: "The file", directory: "The folder and all in it", symlink: "The link, but not its target," };
  const name = workspace.label(path);
  if (!(await confirm(`Delete ${name}?`, `${what[kind]} will be deleted for good.`, "Delete"))) return;
  try {
    await editors.copies.delete([path], () =>
      workspace.act(`Delete ${name}`, (context) =>
        unwrap(workspace.env.remove(path, { recursive: kind === "directory" }, context)),
      ),
    );
    tree.collapse(path);
  } catch (error) {
    toast(`Cannot delete ${name}. ${explainChange(error)}`);
  }
  tree.changed([path]);
}

/** Whether a symbolic link leads to a folder. */
export function leadsToFolder({ workspace }: Ide, path: string): Promise<boolean> {
  return workspace.act(`Follow ${workspace.label(path)}`, async (context) => {
    const inside = await workspace.env.openDirReader(path, context);
    if (inside.ok) void inside.value.close(context);
    return inside.ok;
  });
}

export async function copyText(text: string): Promise<void> {
  try {
    await navigator.clipboard.writeText(text);
    toast("Copied", "info");
  } catch {
    toast("The browser does not let this page use the clipboard. It does over HTTPS.");
  }
}
