/** The tree, its toolbar and its menus. */
import { useSignal } from "@preact/signals";
import {
  ChevronDown,
  ChevronRight,
  Copy,
  CopyMinus,
  Download,
  Ellipsis,
  FilePlus,
  FileSymlink,
  FolderInput,
  FolderOpen,
  FolderOutput,
  FolderPlus,
  FolderUp,
  Pencil,
  SquareTerminal,
  Trash2,
  TriangleAlert,
  Upload,
} from "lucide-preact";
import type { HTMLAttributes } from "preact";
import { GitMark } from "../git/git-mark.tsx";
import { type Ide, useIde } from "../shell/ide.ts";
import { touch } from "../ui/appearance.ts";
import { Button, Empty, IconButton, Notice, Spinner } from "../ui/controls.tsx";
import { below, type MenuItem, showMenu } from "../ui/menu.tsx";
import { RowList } from "../ui/row-list.tsx";
import { toast } from "../ui/toast.tsx";
import { explain } from "../workspace/errors.ts";
import { parentOf, visible } from "../workspace/paths.ts";
import { copyText, createFile, createFolder, leadsToFolder, move, pickAndMove, remove, rename } from "./actions.ts";
import { FileIcon } from "./file-icon.tsx";
import "./files.css";
import { chooseFiles, droppedFiles } from "./picked.ts";
import type { TreeRow } from "./tree.ts";

const isFolder = (row: TreeRow) => row.kind === "directory" || row.folder !== undefined;
const problemOf = (row: TreeRow) => (row.unreachable ? "Not UTF-8" : row.folder?.problem.value);
const folderOf = (row: TreeRow) => (isFolder(row) ? row.key : parentOf(row.key));

/** The type of a row that is dragged, whose data is its path. */
const DRAGGED_ROW = "application/x-pi-env-path";
const UNREACHABLE =
  "This name is not UTF-8, so the IDE cannot open, rename, move, download or delete it. Rename it in the terminal.";

/** The path of the row that this page is dragging. A row from another page may be on another host. */
let dragged: string | undefined;

async function uploadInto(ide: Ide, folder: string, what: "files" | "folder"): Promise<void> {
  await ide.transfers.upload(folder, await chooseFiles(what));
}

function menuOf(ide: Ide, row: TreeRow): MenuItem[] {
  const path = row.key;
  const own: MenuItem[] = isFolder(row)
    ? [
        { label: "New file", icon: FilePlus, run: () => createFile(ide, path) },
        { label: "New folder", icon: FolderPlus, run: () => createFolder(ide, path) },
        { label: "Upload files", icon: Upload, run: () => uploadInto(ide, path, "files") },
        { label: "Upload a folder", icon: FolderUp, run: () => uploadInto(ide, path, "folder") },
        { label: "Download as zip", icon: Download, run: () => ide.transfers.downloadFolder(path) },
        { label: "Terminal here", icon: SquareTerminal, run: () => ide.terminals.add(path) },
        { label: "Work in this folder", icon: FolderInput, run: () => ide.workspace.session.openFolder(path) },
      ]
    : [{ label: "Download", icon: Download, run: () => ide.transfers.download(path) }];
  return [
    ...own,
    { label: "Copy path", icon: Copy, run: () => copyText(path) },
    { label: "Rename", icon: Pencil, keys: "F2", run: () => rename(ide, path) },
    { label: "Move", icon: FolderOutput, run: () => pickAndMove(ide, path) },
    { label: "Delete", icon: Trash2, keys: "Del", danger: true, run: () => remove(ide, row) },
  ];
}

export function FilesView() {
  const ide = useIde();
  const { tree, workspace, watcher } = ide;
  const { root } = workspace;
  const dropFolder = useSignal<string>();

  const acceptsDrops = (folder: string): HTMLAttributes<HTMLDivElement> => ({
    onDragOver(event) {
      if (dragged === undefined && !event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      event.stopPropagation();
      dropFolder.value = folder;
    },
    onDragLeave() {
      dropFolder.value = undefined;
    },
    onDrop(event) {
      event.preventDefault();
      event.stopPropagation();
      dropFolder.value = undefined;
      const from = dragged;
      dragged = undefined;
      // A folder that is dropped on its own row was only clicked with a moving hand.
      if (from !== undefined) return void (from !== folder && move(ide, from, folder));
      if (!event.dataTransfer) return;
      droppedFiles(event.dataTransfer).then(
        (picked) => ide.transfers.upload(folder, picked),
        (error) => toast(`Cannot read what was dropped. ${explain(error)}`),
      );
    },
  });

  const more: MenuItem[] = [
    { label: "Upload a folder", icon: FolderUp, run: () => uploadInto(ide, root, "folder") },
    { label: "Download as zip", icon: Download, run: () => ide.transfers.downloadFolder(root) },
    { label: "Collapse folders", icon: CopyMinus, run: () => tree.collapse(root) },
  ];
  const problem = tree.root.problem.value;
  const retry = <Button onClick={() => watcher.refresh()}>Try again</Button>;
  return (
    <div class={`column files ${dropFolder.value === root ? "dropping" : ""}`} {...acceptsDrops(root)}>
      <div class="bar">
        <span class="grow clip view-title">{workspace.name}</span>
        <IconButton icon={FilePlus} label="New file" onClick={() => createFile(ide, root)} />
        <IconButton icon={FolderPlus} label="New folder" onClick={() => createFolder(ide, root)} />
        <IconButton icon={Upload} label="Upload files" onClick={() => uploadInto(ide, root, "files")} />
        <IconButton
          icon={Ellipsis}
          label="More actions"
          onClick={(event) => showMenu(workspace.name, below(event.currentTarget), more)}
        />
      </div>
      {watcher.problem.value && (
        <Notice tone="warning" actions={retry}>
          Changes on the host are not followed. {watcher.problem.value}
        </Notice>
      )}
      {tree.rows.value.length > 0 ? (
        <TreeRows acceptsDrops={acceptsDrops} dropFolder={dropFolder.value} />
      ) : problem ? (
        <Empty icon={TriangleAlert} title="Cannot list this folder">
          <p>{problem}</p>
          {retry}
        </Empty>
      ) : tree.root.entries.value ? (
        <Empty icon={FolderOpen} title="This folder is empty">
          <p>Create a file, or drop some here.</p>
        </Empty>
      ) : (
        <Empty title="Listing…" />
      )}
    </div>
  );
}

function TreeRows(props: { acceptsDrops(folder: string): HTMLAttributes<HTMLDivElement>; dropFolder?: string }) {
  const ide = useIde();
  const { tree, git } = ide;
  const openMenu = (row: TreeRow, at: { x: number; y: number }) =>
    row.unreachable ? toast(UNREACHABLE) : void showMenu(visible(row.name), at, menuOf(ide, row));

  async function activate(row: TreeRow) {
    if (row.unreachable) toast(UNREACHABLE);
    else if (row.folder) tree.collapse(row.key);
    else if (row.kind === "directory" || (row.kind === "symlink" && (await leadsToFolder(ide, row.key)))) {
      tree.expand(row.key);
    } else ide.editors.open(row.key);
  }

  function onKey({ key, shiftKey }: KeyboardEvent, row: TreeRow, element: Element): boolean {
    if (key === "ArrowRight") {
      if (row.folder) tree.cursor.value = row.folder.entries.value?.[0]?.key ?? row.key;
      else if (row.kind === "directory") tree.expand(row.key);
    } else if (key === "ArrowLeft") {
      if (row.folder) tree.collapse(row.key);
      else if (row.depth > 0) tree.cursor.value = parentOf(row.key);
    } else if (row.unreachable) return false;
    else if (key === "F2") void rename(ide, row.key);
    else if (key === "Delete" || key === "Backspace") void remove(ide, row);
    else if (key === "ContextMenu" || (key === "F10" && shiftKey)) openMenu(row, below(element));
    else return false;
    return true;
  }

  const attributes = (row: TreeRow): HTMLAttributes<HTMLDivElement> => ({
    ...props.acceptsDrops(folderOf(row)),
    class: `row with-actions ${props.dropFolder === row.key ? "dropping" : ""}`,
    style: { "--depth": String(row.depth) },
    "aria-label": [visible(row.name), problemOf(row)].filter(Boolean).join(" "),
    "aria-level": row.depth + 1,
    "aria-posinset": row.position,
    "aria-setsize": row.siblings,
    "aria-expanded": isFolder(row) ? row.folder !== undefined : undefined,
    // On a touch screen, a long press opens the menu instead.
    draggable: !touch.value && !row.unreachable,
    onDragStart({ dataTransfer }) {
      dragged = row.key;
      dataTransfer?.setData(DRAGGED_ROW, row.key);
    },
    onDragEnd() {
      dragged = undefined;
    },
    onContextMenu(event) {
      event.preventDefault();
      tree.cursor.value = row.key;
      openMenu(row, { x: event.clientX, y: event.clientY });
    },
  });

  return (
    <RowList
      label="Files"
      role="tree"
      rows={tree.rows.value}
      cursor={tree.cursor}
      onActivate={activate}
      {...{ onKey, attributes }}
    >
      {(row) => {
        const status = git.marks.value.get(row.key);
        const problem = problemOf(row);
        return (
          <>
            <RowIcon row={row} />
            <span class={`clip ${status ? `git-${status}` : ""}`}>{visible(row.name)}</span>
            <span class="clip grow small error-text" title={problem}>
              {problem}
            </span>
            {status && <GitMark status={status} folder={isFolder(row)} />}
            <IconButton
              icon={Ellipsis}
              label={`Actions for ${visible(row.name)}`}
              tabIndex={-1}
              onClick={(event) => {
                event.stopPropagation();
                tree.cursor.value = row.key;
                openMenu(row, below(event.currentTarget));
              }}
            />
          </>
        );
      }}
    </RowList>
  );
}

function RowIcon({ row: { folder, kind, name } }: { row: TreeRow }) {
  if (folder) return folder.entries.value || folder.problem.value ? <ChevronDown /> : <Spinner />;
  if (kind === "directory") return <ChevronRight />;
  return kind === "symlink" ? <FileSymlink /> : <FileIcon name={name} />;
}
