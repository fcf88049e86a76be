/** The editor's open tabs, and the questions that the user is asked before text is replaced or given up. */
import { batch, computed, effect, signal, untracked } from "@preact/signals";
import { Diff } from "../git/diff.ts";
import type { Panes } from "../shell/panes.ts";
import { Drafts } from "../storage/drafts.ts";
import { OpenTabs } from "../storage/formats.ts";
import { load, store } from "../storage/stored.ts";
import { touch } from "../ui/appearance.ts";
import { choose, confirm } from "../ui/dialog.tsx";
import { toast } from "../ui/toast.tsx";
import { explain, explainChange } from "../workspace/errors.ts";
import type { Follower } from "../workspace/watcher.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { Copies } from "./copies/copies.ts";
import { Document } from "./document.ts";
import { hostDisk } from "./host-disk.ts";
import type { Place } from "./place.ts";

export type Tab = Document | Diff;

export class Editors implements Follower {
  readonly tabs = signal<Tab[]>([]);
  readonly active = signal<Tab>();
  readonly documents = computed(() => this.tabs.value.filter((tab) => tab.kind === "file"));
  readonly document = computed(() => (this.active.value?.kind === "file" ? this.active.value : undefined));
  /** Each has one tab, which goes when the copy does. */
  readonly copies: Copies;
  private readonly drafts: Drafts;

  constructor(
    private readonly workspace: Workspace,
    private readonly panes: Panes,
  ) {
    this.drafts = new Drafts(workspace.key, (change) => this.copies.handleDraftChange(change));
    this.copies = new Copies({
      disk: hostDisk(workspace),
      drafts: this.drafts,
      onStoreFailure: (error) =>
        toast(`Unsaved text will not survive a reload: the browser cannot store it. ${explain(error)}`),
    });
  }

  /** Brings back the tabs of last time, and one for each draft. Call it before anything is opened. */
  async restore(): Promise<void> {
    const key = `tabs/${this.workspace.key}`;
    const before = load("localStorage", key, OpenTabs) ?? { tabs: [], active: 0 };
    const drafts = await this.drafts.all().catch((error: unknown) => {
      toast(`Any unsaved text from earlier is not shown: the browser cannot read its storage. ${explain(error)}`);
      return [];
    });
    this.copies.restore(drafts);
    const listed = before.tabs.map(({ kind, path, cursor, staged = false }) =>
      this.add(kind === "diff" ? new Diff(path, staged) : this.documentOf(path, cursor)),
    );
    for (const copy of this.copies.all.value) {
      if (!this.documents.value.some((document) => document.copy === copy)) this.add(new Document(copy));
    }
    this.active.value = listed[before.active] ?? this.tabs.value[0];

    effect(() => {
      const tabs = this.tabs.value.map((tab) =>
        tab.kind === "file"
          ? { kind: tab.kind, path: tab.path, cursor: tab.cursor }
          : { kind: tab.kind, path: tab.path, cursor: 0, staged: tab.staged },
      );
      store("localStorage", key, { tabs, active: this.tabs.value.indexOf(this.active.value as Tab) });
    });
    effect(() => {
      const document = this.document.value;
      untracked(() => document?.start());
    });
    effect(() => {
      const copies = this.copies.all.value;
      for (const document of this.documents.value)
        if (!copies.includes(document.copy)) untracked(() => this.drop(document));
    });
  }

  open(path: string, place?: Place): void {
    this.focus(this.document.value?.path === path ? this.document.value : this.documentOf(path), place);
  }

  openDiff(path: string, staged: boolean): void {
    const open = this.tabs.value.find((tab) => tab.kind === "diff" && tab.path === path && tab.staged === staged);
    this.select(open ?? new Diff(path, staged));
  }

  /** Shows a tab, and puts the cursor in it. */
  focus(tab: Tab, place?: Place): void {
    // On a phone, focus would bring up the keyboard over a file that the user may only want to read.
    if (tab.kind === "file") tab.wanted.value = { place, focus: !touch.value };
    this.select(tab);
  }

  select(tab: Tab): void {
    this.active.value = this.add(tab);
    this.panes.show("editor");
  }

  /** Goes to the tab `step` places on. */
  cycle(step: number): void {
    const tabs = this.tabs.value;
    const tab = tabs.at((tabs.indexOf(this.active.value as Tab) + step) % tabs.length);
    if (tab) this.focus(tab);
  }

  /** Asks first if that would replace someone else's change. */
  async save(document = this.document.value): Promise<void> {
    if (!document) return;
    const { copy } = document;
    const [disk, name] = [copy.conflict.value, this.workspace.label(copy.path)];
    if (disk?.kind === "image" || disk?.kind === "refused") {
      return toast(`${name} is no longer a text file on disk, so it is left as it is.`);
    }
    const text = "It has changed on disk since you began to edit it. Saving will replace that change.";
    if (disk?.kind === "text" && !(await confirm(`Overwrite ${name}?`, text, "Overwrite"))) return;
    if (disk) copy.keepMineOver(disk);
    try {
      if (!(await copy.save())) toast(`${name} was not saved: it has changed on disk.`);
    } catch (error) {
      toast(`Cannot save ${name}. ${explainChange(error)} Your text is still here.`);
    }
  }

  async close(tab = this.active.value): Promise<void> {
    if (tab?.kind !== "file") return tab && this.drop(tab);
    const { copy } = tab;
    if (copy.dirty.value) {
      const deleted = copy.conflict.value?.kind === "missing";
      const text = deleted
        ? "It was deleted on disk, so this may be its last copy."
        : "It has changes that are not saved.";
      const answer = await choose(`Save ${this.workspace.label(tab.path)}?`, text, [
        { label: "Discard" },
        { label: "Save", tone: "primary" },
      ]);
      if (answer === "Discard") return this.copies.discard(copy);
      if (answer !== "Save") return;
      await this.save(tab);
    }
    this.copies.close(copy);
  }

  /** This and the next two methods are for the watcher; see `Follower`. */
  paths(): string[] {
    const readable = this.copies.all.value.filter(({ showing }) => !["loading", "failed"].includes(showing.value.kind));
    return readable.map(({ path }) => path);
  }

  changed(paths: string[]): void {
    this.copies.changed(paths);
  }

  covered(paths: string[]): void {
    this.changed(paths);
  }

  private documentOf(path: string, cursor = 0): Document {
    const copy = this.copies.open(path);
    return this.documents.value.find((document) => document.copy === copy) ?? new Document(copy, cursor);
  }

  private add(tab: Tab): Tab {
    if (!this.tabs.value.includes(tab)) this.tabs.value = [...this.tabs.value, tab];
    return tab;
  }

  private drop(tab: Tab): void {
    const index = this.tabs.value.indexOf(tab);
    const rest = this.tabs.value.filter((other) => other !== tab);
    const sameFile = rest.find(({ kind, path }) => kind === tab.kind && path === tab.path);
    batch(() => {
      this.tabs.value = rest;
      if (this.active.value === tab) this.active.value = sameFile ?? rest[index] ?? rest.at(-1);
    });
    if (tab.kind === "file") tab.dispose();
  }
}
