/**
 * The state machine that owns every copy of a file that this page has. It has no DOM, and reaches the disk and the
 * store of drafts only through `Ports`.
 *
 * Its rule: text that the user typed, or the last copy of a file, goes only when they choose so. Two texts for one
 * path, as after typing in two browser tabs, are therefore two copies, and neither replaces the other.
 */
import { effect, signal, untracked } from "@preact/signals";
import { isWithin } from "../../workspace/paths.ts";
import { Copy } from "./copy.ts";
import type { DraftChange, Ports, StoredDraft } from "./ports.ts";

export class Copies {
  readonly all = signal<readonly Copy[]>([]);
  private readonly ports: Ports;
  /** The clean copies, with the latest to become so first. */
  private clean: Copy[] = [];

  constructor(ports: Ports) {
    this.ports = ports;
    effect(() => this.closeDuplicate());
  }

  /** Whether closing the page now would lose text. */
  get atRisk(): boolean {
    return this.all.value.some((copy) => copy.atRisk);
  }

  /** Makes a copy for each different text in `drafts`, newest first. Call it before anything is opened. */
  restore(drafts: StoredDraft[]): void {
    const newestFirst = drafts.toSorted((a, b) => b.id.localeCompare(a.id));
    this.all.value = [...Map.groupBy(newestFirst, ({ path }) => path)].flatMap(([path, ofPath]) =>
      [...Map.groupBy(ofPath, ({ content }) => content).values()].map((equal) => new Copy(this.ports, path, equal)),
    );
  }

  /** The first copy of `path`, which is made if there is none. */
  open(path: string): Copy {
    const known = this.all.value.find((copy) => copy.path === path);
    if (known) return known;
    const copy = new Copy(this.ports, path);
    this.all.value = [...this.all.value, copy];
    return copy;
  }

  /** Closes a copy unless it is dirty. */
  close(copy: Copy): void {
    if (!copy.dirty.value) this.discard(copy);
  }

  /** The user chooses to give this copy up. */
  discard(copy: Copy): void {
    this.all.value = this.all.value.filter((other) => other !== copy);
    copy.close();
  }

  /** Something at or below these paths may have changed on disk. */
  changed(paths: string[]): void {
    for (const copy of this.within(paths)) void copy.sync();
  }

  /** The user has renamed a file or a folder. */
  moved(from: string, to: string): void {
    for (const copy of this.within([from])) copy.moveTo(to + copy.path.slice(from.length));
    this.changed([to]);
  }

  /** The user deletes these paths, which `remove` does. Their clean copies close, and dirty ones stay. */
  async delete(paths: string[], remove: () => Promise<unknown>): Promise<void> {
    // Noted first, because news of the deletion makes a copy dirty and can arrive before `remove` resolves.
    const clean = this.within(paths).filter((copy) => !copy.dirty.value);
    const texts = new Map(clean.map((copy) => [copy, copy.text.value]));
    await remove();
    for (const copy of this.within(paths)) {
      if (texts.has(copy) && texts.get(copy) === copy.text.value) this.discard(copy);
    }
    this.changed(paths);
  }

  /** Another browser tab has changed the store of drafts. */
  handleDraftChange(change: DraftChange): void {
    for (const copy of this.all.value) copy.handleDraftChange(change);
  }

  /**
   * Two clean copies of a path are the same thing twice. The one that has been clean for longer closes, because the
   * user has just saved or given up text in the other, and may want to undo that.
   */
  private closeDuplicate(): void {
    const clean = this.all.value.filter((copy) => !copy.dirty.value && !copy.saving.value);
    const newlyClean = clean.filter((copy) => !this.clean.includes(copy));
    this.clean = [...newlyClean, ...this.clean.filter((copy) => clean.includes(copy))];
    const spare = this.clean.find((copy) => this.clean.find(({ path }) => path === copy.path) !== copy);
    if (spare) untracked(() => this.close(spare));
  }

  private within(paths: string[]): Copy[] {
    return this.all.value.filter((copy) => paths.some((path) => isWithin(copy.path, path)));
  }
}
