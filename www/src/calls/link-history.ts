/** When the link carried data and when it was down, for as long as calls are under way. */
import type { Connection } from "pi-env-web";

const SLICE_MS = 250;
/** Pings, receipts and the page's own polling stay below this in a slice. A link of 64 kbit/s carries twice as much. */
const BUSY_BYTES = 1000;

/** Milliseconds since the history began. A call's share is the difference between two of these. */
export interface LinkTimes {
  busy: number;
  down: number;
}

export class LinkHistory {
  private readonly times: LinkTimes = { busy: 0, down: 0 };
  private last = { at: 0, bytes: 0, isUp: true };
  private watchers = 0;
  private timer?: ReturnType<typeof setInterval>;

  constructor(private readonly connection: Connection) {
    connection.onStateChange(() => this.sample());
  }

  /** Gives the function that ends the watch, and tells what the link has done meanwhile. */
  watch(): () => LinkTimes {
    this.sample();
    const start = { ...this.times };
    if (this.watchers++ === 0) this.timer = setInterval(() => this.sample(), SLICE_MS);
    return () => {
      this.sample();
      if (--this.watchers === 0) clearInterval(this.timer);
      return { busy: this.times.busy - start.busy, down: this.times.down - start.down };
    };
  }

  private sample(): void {
    const { bytesSent, bytesReceived } = this.connection.stats();
    const now = {
      at: performance.now(),
      bytes: bytesSent + bytesReceived,
      isUp: this.connection.state.status === "connected",
    };
    const elapsed = now.at - this.last.at;
    if (!this.last.isUp) this.times.down += elapsed;
    else if (now.bytes - this.last.bytes >= (BUSY_BYTES * elapsed) / SLICE_MS) this.times.busy += elapsed;
    this.last = now;
  }
}
