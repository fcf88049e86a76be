/**
 * One open file: its buffer, the version on disk that the buffer started from, and the draft that outlives a reload.
 * Loading, saving and following the disk take turns, so a save's own echo is never taken for another's change.
 */

import type { Text } from "@codemirror/state";
import type { Context } from "@earendil-works/chord/context";
import type { FileInfo } from "@earendil-works/pi-durable/env";
import { computed, signal } from "@preact/signals";
import type { Drafts } from "../storage/drafts.ts";
import type { Draft } from "../storage/formats.ts";
import { toast } from "../ui/toast.tsx";
import { codeOf, explain, explainChange, unwrap } from "../workspace/errors.ts";
import { baseName } from "../workspace/paths.ts";
import { coalesce } from "../workspace/timing.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { Buffer, type Place, toText } from "./buffer.ts";
import { type Contents, type Decoded, decode, encode, inTermsOf, readContents, type TextFormat } from "./contents.ts";

/** A draft up to this size is stored on every key. A larger one waits for a pause. */
const EAGER_DRAFT_CHARS = 256 << 10;
const DRAFT_PAUSE_MS = 700;

type Version = Pick<FileInfo, "size" | "mtimeMs">;
type Disk = Contents | { kind: "missing"; info: null };

type Showing =
  | { kind: "loading"; done: number; total: number }
  | { kind: "failed"; message: string }
  | { kind: "editing"; buffer: Buffer }
  | Exclude<Disk, { kind: "text" }>;

const sameVersion = (a: Version | null, b: Version | null) => a?.size === b?.size && a?.mtimeMs === b?.mtimeMs;

export class Document {
  readonly kind = "file";
  readonly showing = signal<Showing>({ kind: "loading", done: 0, total: 0 });
  /** What the buffer started from. `doc` is absent if the disk has that text no more. */
  readonly base = signal<{ version: Version | null; format: TextFormat; doc?: Text }>();
  /** What is on disk instead of `base`, while the user has not chosen between it and the buffer. */
  readonly conflict = signal<Disk>();
  /** The text of `conflict`, with line ends as the buffer holds them. */
  readonly theirs = computed(() => {
    const [disk, base] = [this.conflict.value, this.base.value];
    return disk?.kind === "text" && base ? inTermsOf(base.format, disk) : undefined;
  });
  private readonly saves = signal(0);
  readonly saving = computed(() => this.saves.value > 0);
  readonly buffer = computed(() => (this.showing.value.kind === "editing" ? this.showing.value.buffer : undefined));
  private readonly doc = computed(() => this.buffer.value?.state.value.doc);
  readonly dirty = computed(() => {
    const [doc, saved] = [this.doc.value, this.base.value?.doc];
    return doc ? !(saved && doc.eq(saved)) : this.draft !== undefined;
  });
  /** Whether closing the page now would lose text. */
  atRisk = false;
  /** Where to go once it shows. */
  readonly wanted = signal<{ place?: Place; focus: boolean }>();
  private readonly location;
  private readonly abort = new AbortController();
  private turn: Promise<unknown> = Promise.resolve();
  private draftTimer?: number;
  private started = false;
  /** A draft that this page did not store or restore is another tab's. */
  private ownsDraft: boolean;

  constructor(
    private readonly workspace: Workspace,
    private readonly drafts: Drafts,
    path: string,
    private readonly startCursor = 0,
    private draft?: Draft,
  ) {
    this.location = signal(path);
    this.ownsDraft = draft !== undefined;
  }

  get path(): string {
    return this.location.value;
  }

  get cursor(): number {
    return this.buffer.value?.state.value.selection.main.head ?? this.startCursor;
  }

  /** A restored tab is read only when it is first shown. */
  start(): void {
    if (this.started) return;
    this.started = true;
    void this.sync();
  }

  /** Catches up with the disk. */
  readonly sync = coalesce(() => this.inTurn(() => this.catchUp()), 100);

  async save(): Promise<void> {
    // Shown at once: during an outage, its turn may be long in coming.
    this.saves.value++;
    await this.inTurn(async () => {
      const [buffer, base] = [this.buffer.value, this.base.value];
      if (!buffer || !base || !this.dirty.value) return;
      const { workspace, path } = this;
      const { doc } = buffer;
      const content = encode({ text: doc.toString(), format: base.format });
      const ifUnchanged = base.version && { ...base.version, path, name: baseName(path), kind: "file" as const };
      try {
        const { saved, info } = await workspace.act(`Save ${workspace.label(path)}`, (context) =>
          unwrap(workspace.env.saveFile(path, content, { ifUnchanged }, context)),
        );
        if (saved) this.rebase({ version: info ?? null, format: base.format, doc });
        else {
          await this.catchUp();
          if (this.dirty.value) toast(`${workspace.label(path)} was not saved: it has changed on disk.`);
        }
      } catch (error) {
        toast(`Cannot save ${workspace.label(path)}. ${explainChange(error)} Your text is still here.`);
      }
    }).finally(() => this.saves.value--);
  }

  /** Settles a conflict for the buffer: the next save replaces what is on disk. Never a file that is not text. */
  keepMine(): void {
    const [disk, base, theirs] = [this.conflict.value, this.base.value, this.theirs.value];
    if (disk && theirs) this.rebase({ version: disk.info, format: theirs.format, doc: toText(theirs.text) });
    else if (disk?.kind === "missing" && base) this.rebase({ version: null, format: base.format });
  }

  useDisk(): void {
    if (this.conflict.value) this.show(this.conflict.value);
  }

  moveTo(path: string): void {
    if (this.draft && !this.buffer.value) void this.drafts.put(path, this.draft);
    if (this.ownsDraft) void this.drafts.put(this.path, undefined);
    this.location.value = path;
    void this.buffer.value?.name(path);
    if (this.buffer.value) this.storeDraft();
    void this.sync();
  }

  /** A file has one draft, and another browser tab has replaced or removed it. */
  draftTaken(removed: boolean): void {
    this.ownsDraft = false;
    if (!this.buffer.value || !this.dirty.value) return;
    if (removed) this.storeDraft();
    else this.atRisk = true;
  }

  /** Drops any unsaved text. */
  dispose(): void {
    this.abort.abort();
    clearTimeout(this.draftTimer);
    if (this.ownsDraft) void this.drafts.put(this.path, undefined);
    this.buffer.value?.dispose();
  }

  private inTurn(job: () => Promise<void>): Promise<void> {
    const done = this.turn.then(job);
    this.turn = done.catch(console.error);
    return done;
  }

  private async catchUp(): Promise<void> {
    if (!this.started || this.abort.signal.aborted) return;
    const { workspace, path } = this;
    const title = `${this.showing.value.kind === "loading" ? "Open" : "Check"} ${workspace.label(path)}`;
    try {
      const disk = await workspace.act(title, (context) => this.readIfChanged(context), this.abort.signal);
      if (disk && path === this.path && !this.abort.signal.aborted) this.meet(disk);
    } catch (error) {
      if (this.abort.signal.aborted) return;
      // Unsaved text must show even when its file cannot be read.
      if (this.draft) this.restore(this.draft);
      if (!this.buffer.value) this.showing.value = { kind: "failed", message: explain(error) };
    }
  }

  private async readIfChanged(context: Context): Promise<Disk | undefined> {
    const { env } = this.workspace;
    const showing = this.showing.value;
    const shown = "info" in showing ? showing.info : this.base.value?.doc && this.base.value.version;
    const known = this.conflict.value ? this.conflict.value.info : shown;
    try {
      if (known) {
        let info = await unwrap(env.fileInfo(this.path, context));
        if (info.kind === "symlink") {
          info = await unwrap(env.fileInfo(await unwrap(env.canonicalPath(this.path, context)), context));
        }
        if (sameVersion(info, known)) return undefined;
      }
      return await readContents(env, this.path, context, (done, total) => {
        if (this.showing.value.kind === "loading") this.showing.value = { kind: "loading", done, total };
      });
    } catch (error) {
      if (codeOf(error) === "not_found") return { kind: "missing", info: null };
      throw error;
    }
  }

  /** Decides what a version on disk means for the buffer. */
  private meet(disk: Disk): void {
    if (this.draft) this.restore(this.draft);
    const [buffer, base] = [this.buffer.value, this.base.value];
    if (buffer && base && disk.kind === "missing") {
      // The buffer may be the last copy, so it stays.
      this.conflict.value = base.version ? disk : undefined;
    } else if (!buffer || !base || !this.dirty.value) this.show(disk);
    else if (disk.kind !== "text") this.conflict.value = disk;
    else {
      const { text, format } = inTermsOf(base.format, disk);
      const doc = toText(text);
      const harmless = sameVersion(base.version, disk.info) || base.doc?.eq(doc) || buffer.doc.eq(doc);
      if (harmless) this.rebase({ version: disk.info, format, doc });
      else this.conflict.value = disk;
    }
  }

  /** Shows the disk's version in place of whatever showed. */
  private show(disk: Disk): void {
    const buffer = this.buffer.value;
    if (disk.kind === "text") {
      if (buffer) buffer.replace(disk.text);
      const { doc } = buffer ?? this.edit(disk);
      this.rebase({ version: disk.info, format: disk.format, doc });
    } else {
      this.showing.value = disk;
      buffer?.dispose();
      this.rebase(undefined);
    }
  }

  private restore(draft: Draft): void {
    const decoded = decode(draft.content);
    this.draft = undefined;
    this.base.value = { version: draft.base, format: decoded.format };
    this.edit(decoded);
  }

  private edit({ text }: Decoded): Buffer {
    const buffer = new Buffer(text, this.startCursor, () => this.storeDraft());
    void buffer.name(this.path);
    this.showing.value = { kind: "editing", buffer };
    return buffer;
  }

  private rebase(base: Document["base"]["value"]): void {
    this.base.value = base;
    this.conflict.value = undefined;
    this.storeDraft();
  }

  private storeDraft(): void {
    this.atRisk = true;
    clearTimeout(this.draftTimer);
    const eager = !this.dirty.value || (this.doc.value?.length ?? 0) <= EAGER_DRAFT_CHARS;
    if (eager) void this.writeDraft();
    else this.draftTimer = window.setTimeout(this.writeDraft, DRAFT_PAUSE_MS);
  }

  private readonly writeDraft = coalesce(async () => {
    if (this.abort.signal.aborted) return;
    const [doc, base] = [this.doc.value, this.base.value];
    const draft = doc && base && this.dirty.value ? toDraft(doc, base.format, base.version) : undefined;
    try {
      const needed = draft !== undefined || this.ownsDraft;
      this.ownsDraft = draft !== undefined;
      if (needed) await this.drafts.put(this.path, draft);
      if (doc === this.doc.value) this.atRisk = false;
    } catch (error) {
      if (draft) toast(`Unsaved text will not survive a reload: the browser cannot store it. ${explain(error)}`);
    }
  });
}

function toDraft(doc: Text, format: TextFormat, version: Version | null): Draft {
  const base = version && { size: version.size, mtimeMs: version.mtimeMs };
  return { content: encode({ text: doc.toString(), format }), base };
}
