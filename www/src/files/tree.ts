/** The file tree: a folder is listed when it is opened, and kept true for as long as it shows. */
import type { FileInfo, FileKind } from "@earendil-works/pi-durable/env";
import { computed, effect, type Signal, signal } from "@preact/signals";
import { OpenFolders } from "../storage/formats.ts";
import { stored } from "../storage/stored.ts";
import { codeOf, explain, unwrap } from "../workspace/errors.ts";
import { baseName, isWithin, join, parentOf } from "../workspace/paths.ts";
import { coalesce } from "../workspace/timing.ts";
import type { Follower } from "../workspace/watcher.ts";
import type { Workspace } from "../workspace/workspace.ts";

/** A folder with more entries is patched entry by entry, because listing it again would take long. */
const SMALL_FOLDER = 500;
/** With more changed entries than this, one listing costs less than a call for each. */
const MOST_PATCHES = 64;

export interface Entry {
  /** Its path. */
  key: string;
  name: string;
  kind: FileKind;
  mtimeMs: number;
  /** Its name is not UTF-8, so no path reaches it and its kind is unknown. */
  unreachable?: boolean;
}

export interface TreeRow extends Entry {
  depth: number;
  position: number;
  siblings: number;
  /** Set if it is open. */
  folder?: Folder;
}

const { compare } = new Intl.Collator("en", { numeric: true });
const inOrder = (a: Entry, b: Entry) =>
  Number(b.kind === "directory") - Number(a.kind === "directory") || compare(a.name, b.name);

class Folder {
  readonly entries = signal<Entry[]>();
  readonly problem = signal<string>();
  /** Its own time of change, from before it was first listed. */
  listedAfter?: number;
  private stale: Set<string> | "all" = "all";

  constructor(
    private readonly workspace: Workspace,
    readonly path: string,
  ) {}

  /** Reads one entry again, or all. */
  refresh(name?: string): Promise<void> {
    if (name === undefined) this.stale = "all";
    else if (this.stale !== "all") this.stale.add(name);
    return this.read();
  }

  get large(): boolean {
    return (this.entries.peek()?.length ?? 0) > SMALL_FOLDER;
  }

  private readonly read = coalesce(async () => {
    const { workspace, path, stale } = this;
    const { env } = workspace;
    this.stale = new Set();
    const toEntry = ({ name, kind, mtimeMs }: FileInfo) => ({ key: join(path, name), name, kind, mtimeMs });
    try {
      const entries = await workspace.act<Entry[]>(`List ${workspace.label(path)}`, async (context) => {
        if (stale === "all" || stale.size > MOST_PATCHES || !this.large || [...stale].join().includes("\ufffd")) {
          const unreachable: Entry[] = [];
          // Several such names can look alike, and no real path has a NUL.
          const onInvalidName = (name: string) =>
            unreachable.push({
              key: `${join(path, name)}\0${unreachable.length}`,
              name,
              kind: "file",
              mtimeMs: 0,
              unreachable: true,
            });
          return [...(await unwrap(env.listDir(path, context, onInvalidName))).map(toEntry), ...unreachable];
        }
        const found = await Promise.all(
          [...stale].map(async (name) => {
            const info = await env.fileInfo(join(path, name), context);
            // "invalid" is a socket or a device, which listings leave out too.
            if (!info.ok && !["not_found", "invalid"].includes(info.error.code)) throw info.error;
            return info.ok ? [toEntry(info.value)] : [];
          }),
        );
        return (this.entries.peek() ?? []).filter(({ name }) => !stale.has(name)).concat(found.flat());
      });
      this.entries.value = entries.filter(({ name }) => name !== ".git").sort(inOrder);
      this.problem.value = undefined;
    } catch (error) {
      this.stale = "all";
      this.problem.value = explain(error);
      // After a lost session the old entries are still the best that there is.
      if (codeOf(error) !== "unknown") this.entries.value = undefined;
    }
  }, 100);
}

export class Tree implements Follower {
  readonly cursor = signal<string>();
  readonly root: Folder;
  private readonly opened: Signal<string[]>;
  private readonly folders = new Map<string, Folder>();

  constructor(private readonly workspace: Workspace) {
    this.opened = stored("localStorage", `folders/${workspace.key}`, OpenFolders, []);
    this.root = this.folder(workspace.root);
    effect(() => {
      // What is out of sight is not watched, and so must not be kept.
      const shown = this.shown.value;
      for (const path of this.folders.keys()) if (!shown.has(path)) this.folders.delete(path);
    });
  }

  /** Open folders all of whose parents are open. They are listed at once, not level by level. */
  private readonly shown = computed(() => {
    const shown = new Map([[this.workspace.root, this.root]]);
    for (const path of this.opened.value.toSorted()) if (shown.has(parentOf(path))) shown.set(path, this.folder(path));
    return shown;
  });

  readonly rows = computed(() => {
    const shown = this.shown.value;
    const rows: TreeRow[] = [];
    const add = (parent: Folder, depth: number) => {
      const entries = parent.entries.value ?? [];
      for (const [index, { key, name, kind, mtimeMs, unreachable }] of entries.entries()) {
        const folder = kind === "file" ? undefined : shown.get(key);
        rows.push({
          key,
          name,
          kind,
          mtimeMs,
          unreachable,
          depth,
          position: index + 1,
          siblings: entries.length,
          folder,
        });
        if (folder) add(folder, depth + 1);
      }
    };
    add(this.root, 0);
    return rows;
  });

  expand(path: string): void {
    if (!this.opened.value.includes(path) && path !== this.workspace.root)
      this.opened.value = [...this.opened.value, path];
  }

  /** With all below it. */
  collapse(path: string): void {
    this.opened.value = this.opened.value.filter((other) => !isWithin(other, path));
  }

  /** Opens the folders above `path`, and puts the cursor on it. */
  reveal(path: string): void {
    const { root } = this.workspace;
    if (!isWithin(path, root) || path === root) return;
    for (let parent = parentOf(path); parent !== root; parent = parentOf(parent)) this.expand(parent);
    this.cursor.value = path;
  }

  paths(): string[] {
    // One unreadable target would fail the whole watcher.
    return [...this.shown.value.values()].filter((folder) => folder.entries.value).map((folder) => folder.path);
  }

  changed(paths: string[]): void {
    const shown = [...this.shown.peek().values()];
    for (const path of paths) {
      if (path !== this.workspace.root) void this.shown.peek().get(parentOf(path))?.refresh(baseName(path));
      for (const folder of shown) if (isWithin(folder.path, path)) void folder.refresh();
    }
  }

  covered(paths: string[]): void {
    for (const path of paths) {
      const folder = this.folders.get(path);
      if (folder) void this.hasChanged(folder).then((changed) => changed && void folder.refresh());
    }
  }

  /** Spares a large folder its second listing. */
  private async hasChanged({ large, listedAfter, path }: Folder): Promise<boolean> {
    if (!large || listedAfter === undefined) return true;
    const { workspace } = this;
    const info = await workspace.act(`Check ${workspace.label(path)}`, (context) =>
      workspace.env.fileInfo(path, context),
    );
    return !info.ok || info.value.kind !== "directory" || info.value.mtimeMs !== listedAfter;
  }

  private folder(path: string): Folder {
    let folder = this.folders.get(path);
    if (!folder) {
      folder = new Folder(this.workspace, path);
      const siblings = this.folders.get(parentOf(path))?.entries.peek();
      folder.listedAfter = siblings?.find((entry) => entry.key === path)?.mtimeMs;
      this.folders.set(path, folder);
      void folder.refresh();
    }
    return folder;
  }
}
