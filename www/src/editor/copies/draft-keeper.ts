/** Keeps the store of drafts in step with the unsaved text of one `Copy`. */
import type { Text } from "@codemirror/state";
import { coalesce } from "../../workspace/timing.ts";
import { encode, type TextFormat } from "../text-format.ts";
import { type DraftKey, type Ports, type StoredDraft, sameVersion, type Version } from "./ports.ts";

/** A draft up to this size is stored on every key. A larger one waits for a pause. */
const EAGER_DRAFT_CHARS = 256 << 10;
const DRAFT_PAUSE_MS = 700;

/** The version of a file that a text was typed over. */
export interface Base {
  /** `null` if there was no file. */
  version: Version | null;
  format: TextFormat;
  fingerprint?: string;
  /** Absent unless the disk is known to hold it. */
  text?: Text;
}

export interface Unsaved {
  path: string;
  text: Text;
  base: Base;
}

export class DraftKeeper {
  private readonly ports: Ports;
  private readonly unsaved: () => Unsaved | undefined;
  /** The drafts that hold `stored`. There are several if browser tabs have stored the same text. */
  private keys: DraftKey[] = [];
  private stored?: Unsaved;
  private timer?: ReturnType<typeof setTimeout>;
  private writing = false;

  /** `unsaved` gives what the store should hold now. */
  constructor(ports: Ports, unsaved: () => Unsaved | undefined) {
    this.ports = ports;
    this.unsaved = unsaved;
  }

  /** Whether closing the page now would lose text. */
  get atRisk(): boolean {
    const unsaved = this.unsaved();
    return unsaved !== undefined && (this.writing || !this.stored?.text.eq(unsaved.text));
  }

  /** Notes that the store holds the present text already, under these keys. */
  adopt(keys: DraftKey[]): void {
    this.keys = keys.map(({ path, id }) => ({ path, id }));
    this.stored = this.unsaved();
  }

  /** Notes that another browser tab has removed these drafts. Gives true if the last one of this text went. */
  forget(removed: DraftKey[]): boolean {
    const had = this.keys.length;
    this.keys = this.keys.filter((key) => !removed.some(({ path, id }) => path === key.path && id === key.id));
    if (had === 0 || this.keys.length > 0) return false;
    this.stored = undefined;
    return true;
  }

  /** Call it after every change to what `unsaved` gives. */
  update(): void {
    clearTimeout(this.timer);
    if ((this.unsaved()?.text.length ?? 0) <= EAGER_DRAFT_CHARS) void this.write();
    else this.timer = setTimeout(this.write, DRAFT_PAUSE_MS);
  }

  private readonly write = coalesce(async () => {
    const [unsaved, removed] = [this.unsaved(), this.keys];
    const isUpToDate = unsaved ? this.stored && isSame(unsaved, this.stored) : removed.length === 0;
    if (isUpToDate) return;
    const added = unsaved && toDraft(unsaved);
    // Set before the write, since another tab may find the new draft and remove it before the write reports back.
    this.adopt(added ? [added] : []);
    this.writing = true;
    try {
      await this.ports.drafts.apply({ removed, added });
    } catch (error) {
      [this.keys, this.stored] = [removed, undefined];
      if (added) this.ports.onStoreFailure(error);
    }
    this.writing = false;
  });
}

export const sameBase = (a: Base, b: Base) => sameVersion(a.version, b.version) && a.fingerprint === b.fingerprint;

const isSame = (a: Unsaved, b: Unsaved) => a.path === b.path && sameBase(a.base, b.base) && a.text.eq(b.text);

function toDraft({ path, text, base: { version, format, fingerprint } }: Unsaved): StoredDraft {
  return {
    path,
    id: `${Date.now()}-${crypto.getRandomValues(new Uint32Array(2)).join("-")}`,
    content: encode({ text: text.toString(), format }),
    base: version && { size: version.size, mtimeMs: version.mtimeMs },
    ...(fingerprint && { baseFingerprint: fingerprint }),
  };
}
