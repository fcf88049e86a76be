/** The tab of one file. It shows a `Copy` in a `Buffer`, and passes the user's typing back to the copy. */
import type { Text } from "@codemirror/state";
import { effect, signal, untracked } from "@preact/signals";
import { Buffer } from "./buffer.ts";
import type { Copy } from "./copies/copy.ts";
import type { Place } from "./place.ts";

export class Document {
  readonly kind = "file";
  /** Present once the tab has been shown, for as long as the copy has text. */
  readonly buffer = signal<Buffer>();
  readonly dirty;
  /** Where to go once it shows. */
  readonly wanted = signal<{ place?: Place; focus: boolean }>();
  private effects: (() => void)[] = [];
  /** True while the buffer is given the copy's text, which is not the user's typing. */
  private following = false;

  constructor(
    readonly copy: Copy,
    private readonly startCursor = 0,
  ) {
    this.dirty = copy.dirty;
  }

  get path(): string {
    return this.copy.path;
  }

  get cursor(): number {
    return this.buffer.value?.state.value.selection.main.head ?? this.startCursor;
  }

  /** A restored tab is read, and gets its buffer, only when it is first shown. */
  start(): void {
    if (this.effects.length > 0) return;
    this.copy.start();
    this.effects = [
      effect(() => {
        const text = this.copy.text.value;
        untracked(() => this.follow(text));
      }),
      effect(() => {
        const [buffer, path] = [this.buffer.value, this.path];
        untracked(() => void buffer?.name(path));
      }),
    ];
  }

  dispose(): void {
    for (const stop of this.effects) stop();
    this.buffer.value?.dispose();
  }

  private follow(text: Text | undefined): void {
    const buffer = this.buffer.value;
    if (!text) {
      this.buffer.value = undefined;
      buffer?.dispose();
    } else if (!buffer) {
      this.buffer.value = new Buffer(text, this.startCursor, (typed) => {
        if (!this.following) this.copy.edit(typed);
      });
    } else if (!buffer.doc.eq(text)) {
      this.following = true;
      buffer.replace(text.toString());
      this.following = false;
    }
  }
}
