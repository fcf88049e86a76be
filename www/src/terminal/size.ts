/**
 * The size of a terminal that several devices may show. The one that typed last sets it, and the host announces each
 * change in the output. Every device draws at the announced size, since the program's output is right at no other.
 */
import { signal } from "@preact/signals";
import { Text } from "../storage/formats.ts";
import { stored } from "../storage/stored.ts";

export interface Size {
  cols: number;
  rows: number;
}

const keyOf = ({ cols, rows }: Size) => `${cols}x${rows}`;

/** The size that this browser asked for last. A terminal that still has it after a reload follows the window again. */
const lastRequested = stored("localStorage", "terminal-size", Text, "");

export class SharedSize {
  /** Whether it has a size that another device has set. */
  readonly isForeign = signal(false);
  /** What fits on this screen. */
  room: Size = { cols: 80, rows: 24 };
  private isShared = false;
  private announced?: Size;
  /** Whether the terminal follows `room`. */
  private isOurs = false;
  /** Sizes that this device has asked for, and whose announcement may still come. */
  private readonly requested = new Set([lastRequested.peek()]);

  constructor(
    private readonly drawAt: (size: Size) => void,
    private readonly request: (size: Size) => void,
  ) {}

  /** A size that is not shared is simply the one that fits. */
  share(isShared: boolean): void {
    this.isShared = isShared;
    if (isShared) return;
    this.isForeign.value = false;
    this.drawAt(this.room);
  }

  handleRoom(room: Size): void {
    if (!this.isShared) this.drawAt(room);
    if (keyOf(room) === keyOf(this.room)) return;
    this.room = room;
    if (this.isOurs) this.take();
  }

  handleTyping(): void {
    if (this.isShared && (!this.announced || keyOf(this.announced) !== keyOf(this.room))) this.take();
  }

  handleAnnouncement(size: Size): void {
    if (!this.isShared) return;
    const [isFirst, fits] = [!this.announced, keyOf(size) === keyOf(this.room)];
    this.announced = size;
    this.drawAt(size);
    this.isOurs = fits || this.requested.has(keyOf(size));
    this.isForeign.value = !this.isOurs;
    if (fits || !this.isOurs) this.requested.clear();
    if (fits) this.requested.add(keyOf(size));
    else if (isFirst && this.isOurs) this.take();
  }

  /** Asks for the size that fits here. */
  take(): void {
    this.isOurs = true;
    this.requested.add(keyOf(this.room));
    lastRequested.value = keyOf(this.room);
    this.request(this.room);
  }
}
