/** The time that a small call takes just now. The connection's own figure is smoothed, and lags a change of network. */
import { BACKGROUND_CONTEXT } from "@earendil-works/chord/context";
import { signal } from "@preact/signals";
import type { Connection, RemoteExecutionEnv } from "pi-env-web";

const MEASURE_EVERY_MS = 3000;

export class RoundTrip {
  /** Undefined while there is no connection. */
  readonly ms = signal<number>();
  private inFlight?: { began: number; done: Promise<number | undefined> };

  constructor(
    private readonly connection: Connection,
    private readonly env: RemoteExecutionEnv,
  ) {
    const tick = () => {
      // A measurement that is still out already shows that the last figure is too low.
      if (this.inFlight) this.ms.value = Math.max(this.ms.value ?? 0, performance.now() - this.inFlight.began);
      if (!document.hidden) void this.measure();
    };
    setInterval(tick, MEASURE_EVERY_MS);
    connection.onStateChange(tick);
    tick();
  }

  measure(): Promise<number | undefined> {
    // A call would open a new session.
    if (this.connection.state.status !== "connected") return Promise.resolve(undefined);
    this.inFlight ??= { began: performance.now(), done: this.time() };
    return this.inFlight.done;
  }

  private async time(): Promise<number | undefined> {
    const [began, { reconnects }] = [performance.now(), this.connection.stats()];
    await this.env.exists(this.env.cwd, BACKGROUND_CONTEXT);
    const wasUp = this.connection.state.status === "connected" && this.connection.stats().reconnects === reconnects;
    this.inFlight = undefined;
    this.ms.value = wasUp ? performance.now() - began : undefined;
    return this.ms.value;
  }
}
