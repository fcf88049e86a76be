/** The open tabs. */
import { computed, effect, signal } from "@preact/signals";
import { Diff } from "../git/diff.ts";
import type { Panes } from "../shell/panes.ts";
import { Drafts } from "../storage/drafts.ts";
import { type Draft, OpenTabs } from "../storage/formats.ts";
import { load, store } from "../storage/stored.ts";
import { touch } from "../ui/appearance.ts";
import { choose, confirm } from "../ui/dialog.tsx";
import { toast } from "../ui/toast.tsx";
import { isWithin } from "../workspace/paths.ts";
import type { Follower } from "../workspace/watcher.ts";
import type { Workspace } from "../workspace/workspace.ts";
import type { Place } from "./buffer.ts";
import { Document } from "./document.ts";

export type Tab = Document | Diff;

export class Editors implements Follower {
  readonly tabs = signal<Tab[]>([]);
  readonly active = signal<Tab>();
  readonly documents = computed(() => this.tabs.value.filter((tab) => tab.kind === "file"));
  readonly document = computed(() => (this.active.value?.kind === "file" ? this.active.value : undefined));
  private readonly drafts: Drafts;

  constructor(
    private readonly workspace: Workspace,
    private readonly panes: Panes,
  ) {
    this.drafts = new Drafts(workspace.key, (path, removed) =>
      this.documents.value.find((document) => document.path === path)?.draftTaken(removed),
    );
  }

  /** Brings back the tabs of last time, and one for each draft. Call it before anything is opened. */
  async restore(): Promise<void> {
    const key = `tabs/${this.workspace.key}`;
    const before = load("localStorage", key, OpenTabs) ?? { tabs: [], active: 0 };
    const drafts = await this.drafts.all().catch(() => new Map<string, Draft>());
    const listed = (path: string) => before.tabs.some((tab) => tab.kind === "file" && tab.path === path);
    const unlisted = [...drafts.keys()]
      .filter((path) => !listed(path))
      .map((path) => ({ kind: "file", path, cursor: 0 }));
    this.tabs.value = [...before.tabs, ...unlisted].map(({ kind, path, cursor }) =>
      kind === "diff" ? new Diff(path) : new Document(this.workspace, this.drafts, path, cursor, drafts.get(path)),
    );
    this.active.value = this.tabs.value[before.active] ?? this.tabs.value[0];

    effect(() => {
      const tabs = this.tabs.value.map((tab) => ({
        kind: tab.kind,
        path: tab.path,
        cursor: "cursor" in tab ? tab.cursor : 0,
      }));
      store("localStorage", key, { tabs, active: this.tabs.value.indexOf(this.active.value as Tab) });
    });
    effect(() => this.document.value?.start());
  }

  open(path: string, place?: Place): void {
    const document = this.documents.value.find((other) => other.path === path);
    const tab = document ?? new Document(this.workspace, this.drafts, path);
    // On a phone, focus would bring up the keyboard over a file that the user may only want to read.
    tab.wanted.value = { place, focus: !touch.value };
    this.select(tab);
  }

  openDiff(path: string): void {
    this.select(this.tabs.value.find((tab) => tab.kind === "diff" && tab.path === path) ?? new Diff(path));
  }

  select(tab: Tab): void {
    if (!this.tabs.value.includes(tab)) this.tabs.value = [...this.tabs.value, tab];
    this.active.value = tab;
    this.panes.show("editor");
  }

  /** Goes to the tab `step` places on. */
  cycle(step: number): void {
    const tabs = this.tabs.value;
    const tab = tabs.at((tabs.indexOf(this.active.value as Tab) + step) % tabs.length);
    if (tab?.kind === "file") this.open(tab.path);
    else if (tab) this.select(tab);
  }

  /** Asks first if that would replace someone else's change. */
  async save(document = this.document.value): Promise<void> {
    const disk = document?.conflict.value;
    if (document && disk) {
      const name = this.workspace.label(document.path);
      if (disk.kind === "image" || disk.kind === "refused") {
        return toast(`${name} is no longer a text file on disk, so it is left as it is.`);
      }
      const text = "It has changed on disk since you began to edit it. Saving will replace that change.";
      if (disk.kind === "text" && !(await confirm(`Overwrite ${name}?`, text, "Overwrite"))) return;
      // Only the version that the user was asked about.
      if (document.conflict.value === disk) document.keepMine();
    }
    await document?.save();
  }

  async close(tab = this.active.value): Promise<void> {
    if (tab?.kind === "file" && tab.dirty.value) {
      const answer = await choose(`Save ${this.workspace.label(tab.path)}?`, "It has changes that are not saved.", [
        { label: "Discard" },
        { label: "Save", tone: "primary" },
      ]);
      if (answer === "Save") {
        tab.start();
        await tab.sync();
        await this.save(tab);
      }
      if (answer !== "Discard" && tab.dirty.value) return;
    } else if (tab?.kind === "file" && tab.conflict.value?.kind === "missing") {
      const text = "It was deleted on disk, so this may be its last copy.";
      if (!(await confirm(`Close ${this.workspace.label(tab.path)}?`, text, "Close"))) return;
    }
    if (tab) this.drop(tab);
  }

  /** After the user renamed a file or a folder. */
  moved(from: string, to: string): void {
    for (const document of this.documents.value) {
      if (isWithin(document.path, from)) document.moveTo(to + document.path.slice(from.length));
    }
  }

  /** After the user deleted a file or a folder. Unsaved text stays. */
  removed(path: string): void {
    for (const document of this.documents.value) {
      if (isWithin(document.path, path) && !document.dirty.value) this.drop(document);
    }
  }

  paths(): string[] {
    const readable = (document: Document) => !["loading", "failed"].includes(document.showing.value.kind);
    return this.documents.value.filter(readable).map((document) => document.path);
  }

  changed(paths: string[]): void {
    for (const document of this.documents.value) {
      if (paths.some((path) => isWithin(document.path, path))) void document.sync();
    }
  }

  covered(paths: string[]): void {
    this.changed(paths);
  }

  private drop(tab: Tab): void {
    const index = this.tabs.value.indexOf(tab);
    const rest = this.tabs.value.filter((other) => other !== tab);
    this.tabs.value = rest;
    if (this.active.value === tab) this.active.value = rest[index] ?? rest.at(-1);
    if (tab.kind === "file") tab.dispose();
  }
}
