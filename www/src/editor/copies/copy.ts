/**
 * One copy of a file in the editor: its text, the version on disk that the text started from, and its draft.
 *
 * | State    | Means                                                              | A change on disk           |
 * |----------|--------------------------------------------------------------------|----------------------------|
 * | no text  | It is not read yet, or is no text file                             | Is displayed               |
 * | clean    | The disk holds the text                                            | Replaces the text          |
 * | dirty    | It may exist only here, so a draft holds it                        | Becomes the `conflict`     |
 * | conflict | Dirty, and the disk holds something that the user has not accepted | Becomes the new `conflict` |
 *
 * A deletion on disk makes a clean copy dirty. Reads and saves take turns, so that a save's own echo is never taken
 * for someone else's change.
 */
import type { Text } from "@codemirror/state";
import { batch, computed, signal } from "@preact/signals";
import { coalesce } from "../../workspace/timing.ts";
import { type Decoded, decode, encode, fingerprint, toText, withLineEndsOf } from "../text-format.ts";
import { type Base, DraftKeeper, sameBase } from "./draft-keeper.ts";
import { type DraftChange, type OnDisk, type Ports, type StoredDraft, sameVersion, type Version } from "./ports.ts";

/** Reading a file of up to this size costs no more than asking for its size and time, which can hide a change. */
const ALWAYS_READ_BYTES = 32 << 10;

type Showing =
  | { kind: "loading"; done: number; total: number }
  | { kind: "failed"; error: unknown }
  | { kind: "text" }
  | Exclude<OnDisk, { kind: "text" }>;

export class Copy {
  readonly showing = signal<Showing>({ kind: "loading", done: 0, total: 0 });
  /** Only `edit` may change it from outside. */
  readonly text = signal<Text>();
  readonly base = signal<Base>();
  /** What is on disk instead of `base`, while the user has not chosen between it and `text`. */
  readonly conflict = signal<OnDisk>();
  /** The text of `conflict`, with line ends as `text` holds them. */
  readonly theirs = computed(() => {
    const [disk, base] = [this.conflict.value, this.base.value];
    return disk?.kind === "text" && base ? withLineEndsOf(base.format, disk) : undefined;
  });
  /** It is also true when `base.text` is absent, since the disk is then not known to hold any text of ours. */
  readonly dirty = computed(() => this.text.value !== undefined && !this.base.value?.text?.eq(this.text.value));
  private readonly saves = signal(0);
  readonly saving = computed(() => this.saves.value > 0);
  private readonly location = signal("");
  private readonly ports: Ports;
  private readonly draft: DraftKeeper;
  private readonly closed = new AbortController();
  private turn: Promise<unknown> = Promise.resolve();
  private started = false;
  private typedHere = false;

  /** `drafts` all hold the same text, and the first is the newest. */
  constructor(ports: Ports, path: string, drafts: StoredDraft[] = []) {
    this.ports = ports;
    this.location.value = path;
    this.draft = new DraftKeeper(ports, () => {
      const [text, base] = [this.text.peek(), this.base.peek()];
      const needed = text && base && this.dirty.peek() && !this.closed.signal.aborted;
      return needed ? { path: this.location.peek(), text, base } : undefined;
    });
    if (drafts[0]) this.restore(drafts[0]);
    this.draft.adopt(drafts);
  }

  get path(): string {
    return this.location.value;
  }

  /** Whether closing the page now would lose text. */
  get atRisk(): boolean {
    return this.draft.atRisk;
  }

  /** Reads the file for the first time. A restored tab does that only when it is shown. */
  start(): void {
    if (this.started) return;
    this.started = true;
    void this.sync();
  }

  /** Reads the disk in its turn, and applies what has changed. Calls in quick succession are merged. */
  readonly sync = coalesce(async () => {
    if (!this.started) return;
    await this.inTurn(() => this.readDisk(this.versionToSkip())).catch((error: unknown) => {
      if (!this.text.value) this.showing.value = { kind: "failed", error };
    });
  }, 100);

  /** The user has typed. */
  edit(text: Text): void {
    this.typedHere = true;
    this.text.value = text;
    this.draft.update();
  }

  /** Gives false if the disk holds a change that the user has not accepted. Rejects if the disk fails. */
  async save(): Promise<boolean> {
    this.started = true;
    // Counted at once, since during an outage its turn may be long in coming.
    this.saves.value++;
    try {
      return await this.inTurn(() => this.write());
    } finally {
      this.saves.value--;
    }
  }

  /** The user chooses the text over `conflict`, which the next save replaces. Does nothing if that is no text file. */
  keepMine(): void {
    const [disk, base, theirs] = [this.conflict.value, this.base.value, this.theirs.value];
    if (disk?.kind === "text" && theirs) this.setBaseAndConflict(baseOf(disk, theirs));
    else if (disk?.kind === "missing" && base) this.setBaseAndConflict({ version: null, format: base.format });
  }

  /** Like `keepMine`, but only if the disk still holds what the user was `asked` about. */
  keepMineOver(asked: OnDisk): void {
    const disk = this.conflict.value;
    const isSameText = disk?.kind === "text" && asked.kind === "text" && encode(disk) === encode(asked);
    if (disk === asked || isSameText) this.keepMine();
  }

  /** The user chooses `conflict` over the text. */
  useDisk(): void {
    if (this.conflict.value) this.show(this.conflict.value);
  }

  /** For `Copies`. */
  moveTo(path: string): void {
    this.location.value = path;
    this.draft.update();
  }

  /**
   * For `Copies`. A browser tab that only shows a draft follows it to its next state. One in which the user typed keeps
   * its own text. If the draft was removed with no next state, the text is stored again, since nobody gave it up here.
   */
  handleDraftChange({ removed, added }: DraftChange): void {
    // This must be read first, because `forget` makes the text count as not stored.
    const wasStored = !this.draft.atRisk;
    if (!this.draft.forget(removed)) return;
    if (added && wasStored && !this.typedHere) {
      this.restore(added);
      this.draft.adopt([added]);
    }
    this.draft.update();
  }

  /** For `Copies`. Drops any unsaved text. */
  close(): void {
    this.closed.abort();
    this.draft.update();
  }

  private inTurn<T>(job: () => Promise<T>): Promise<T> {
    const done = this.turn.then(job);
    this.turn = done.catch(() => {});
    return done;
  }

  private async write(): Promise<boolean> {
    // The disk's own condition compares only size and time, which a change can keep. So compare the content first.
    if (this.dirty.value) await this.readDisk();
    const [text, base] = [this.text.value, this.base.value];
    if (!text || !base || !this.dirty.value || this.closed.signal.aborted) return true;
    if (this.conflict.value) return false;

    const decoded = { text: text.toString(), format: base.format };
    // From here on the disk may hold either text, so an undo back to the old one must not count as clean.
    this.base.value = { ...base, text: undefined };
    const version = await this.ports.disk.write(this.path, encode(decoded), base.version);
    if (version) this.setBaseAndConflict({ version, format: base.format, fingerprint: fingerprint(decoded), text });
    else await this.readDisk();
    // A refused write is a success too if the disk already holds this text.
    return version !== undefined || !this.dirty.value;
  }

  /** The version that is known to be on disk, if it is too large to read again without need. */
  private versionToSkip(): Version | undefined {
    const known = this.knownVersion();
    return known && known.size > ALWAYS_READ_BYTES ? known : undefined;
  }

  private knownVersion(): Version | null {
    const [showing, base, conflict] = [this.showing.value, this.base.value, this.conflict.value];
    if (conflict) return conflict.info;
    if ("info" in showing) return showing.info;
    if (base?.text !== undefined) return base.version;
    return null;
  }

  private async readDisk(unless?: Version): Promise<void> {
    const { path } = this;
    const { signal } = this.closed;
    if (signal.aborted) return;
    const showProgress = (done: number, total: number) => {
      this.showing.value = { kind: "loading", done, total };
    };
    const isFirstRead = ["loading", "failed"].includes(this.showing.value.kind);
    const onProgress = isFirstRead ? showProgress : undefined;
    const disk = await this.ports.disk.read(path, { unless, isFirstRead, onProgress, signal });
    if (path !== this.path) await this.readDisk();
    else if (disk && !signal.aborted) this.handleDisk(disk);
  }

  /** Decides what the disk's present state means for the text. */
  private handleDisk(disk: OnDisk): void {
    const [text, base] = [this.text.value, this.base.value];
    if (!text || !base || (!this.dirty.value && disk.kind !== "missing")) {
      this.show(disk);
      return;
    }
    const agreed = agreedBase(text, base, disk);
    if (agreed) this.setBaseAndConflict(agreed);
    // The disk no longer holds the base, so even a text that equals it is the last copy.
    else this.setBaseAndConflict({ ...base, text: undefined }, disk);
  }

  /** Shows the disk's version in place of whatever showed. */
  private show(disk: OnDisk): void {
    const base = disk.kind === "text" ? baseOf(disk, disk) : undefined;
    batch(() => {
      this.text.value = base?.text;
      this.showing.value = disk.kind === "text" ? { kind: "text" } : disk;
      this.setBaseAndConflict(base);
    });
  }

  private restore(draft: StoredDraft): void {
    const { text, format } = decode(draft.content);
    const [before, base] = [this.base.value, { version: draft.base, format, fingerprint: draft.baseFingerprint }];
    const hasSameBaseAndPath = before && sameBase(before, base) && draft.path === this.path;
    batch(() => {
      this.location.value = draft.path;
      this.text.value = toText(text);
      this.showing.value = { kind: "text" };
      if (!hasSameBaseAndPath) {
        this.base.value = base;
        // The conflict was with the old base. The read below finds it again if it still holds.
        this.conflict.value = undefined;
      }
    });
    if (before && !hasSameBaseAndPath) void this.sync();
  }

  private setBaseAndConflict(base: Base | undefined, conflict?: OnDisk): void {
    batch(() => {
      this.base.value = base;
      this.conflict.value = conflict;
    });
    this.draft.update();
  }
}

/** `held` is the disk's text with line ends as the editor holds them. */
function baseOf(disk: OnDisk & { kind: "text" }, held: Decoded): Base & { text: Text } {
  return { version: disk.info, format: held.format, fingerprint: fingerprint(disk), text: toText(held.text) };
}

/** The base from now on, if `disk` holds nothing that saving `text` would lose: either the old base, or `text`. */
function agreedBase(text: Text, base: Base, disk: OnDisk): Base | undefined {
  if (disk.kind !== "text") return disk.kind === "missing" && !base.version ? base : undefined;
  const found = baseOf(disk, withLineEndsOf(base.format, disk));
  const unchanged = base.fingerprint ? base.fingerprint === found.fingerprint : sameVersion(base.version, disk.info);
  return unchanged || base.text?.eq(found.text) || text.eq(found.text) ? found : undefined;
}
