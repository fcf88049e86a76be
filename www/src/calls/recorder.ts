/** A telemetry adapter that keeps the latest env calls in memory, grouped by the action that made them. */
import type { SpanAttributes, SpanOptions, TelemetryContext, TelemetrySpan } from "@earendil-works/pi-telemetry";
import { signal } from "@preact/signals";
import { coalesce } from "../workspace/timing.ts";
import type { LinkHistory, LinkTimes } from "./link-history.ts";
import type { RoundTrip } from "./round-trip.ts";

const MOST_ACTIONS = 100;
const MOST_CALLS_EACH = 40;
const REDRAW_MS = 200;
/** After a call this slow the round trip is measured again, since the network may be what has changed. */
const SLOW_MS = 200;

export interface Span {
  name: string;
  start: number;
  end?: number;
  attributes: SpanAttributes;
  /** Both are set for a call once it has ended. */
  roundTripMs?: number;
  link?: LinkTimes;
}

export interface Action extends Span {
  id: number;
  calls: Span[];
  /** Calls past the limit. */
  omitted: number;
}

export class Recorder implements TelemetryContext {
  /** Newest first. */
  readonly actions = signal<Action[]>([]);
  private kept: Action[] = [];
  private serial = 0;

  constructor(
    private readonly roundTrip: RoundTrip,
    private readonly history: LinkHistory,
  ) {}

  startSpan<T>(options: SpanOptions, callback: (span: TelemetrySpan) => T | Promise<T>): Promise<T> {
    const action = { ...begin(options), id: ++this.serial, calls: [], omitted: 0 };
    return this.run(action, action, callback);
  }

  clear(): void {
    this.kept = [];
    this.actions.value = [];
  }

  private async run<T>(action: Action, span: Span, callback: (span: TelemetrySpan) => T | Promise<T>): Promise<T> {
    const endWatch = action.calls.includes(span) ? this.history.watch() : undefined;
    try {
      return await callback({
        startSpan: (options, inner) => this.run(action, this.child(action, options), inner),
        addEvent() {},
        setAttributes: (attributes) => void Object.assign(span.attributes, attributes),
        // The outcome is among a call's attributes.
        setStatus() {},
        addLink() {},
      });
    } finally {
      span.end = performance.now();
      if (endWatch) void this.finishCall(span, span.end, endWatch());
      if (span === action) void this.correctRoundTrips(action);
      void this.publish();
    }
  }

  /** A round trip that was measured beside a transfer has waited behind its data, and would pass for latency. */
  private async correctRoundTrips({ calls }: Action): Promise<void> {
    if (!calls.some(({ start, end = start }) => end - start >= SLOW_MS)) return;
    // This joins the measurement that is under way, which may have begun during the transfer.
    await this.roundTrip.measure();
    const onBusyLink = calls.filter(({ link }) => link?.busy);
    if (onBusyLink.length === 0) return;
    const afterwards = await this.roundTrip.measure();
    for (const call of onBusyLink) {
      if (call.roundTripMs && afterwards) call.roundTripMs = Math.min(call.roundTripMs, afterwards);
    }
    void this.publish();
  }

  private async finishCall(call: Span, end: number, link: LinkTimes): Promise<void> {
    call.roundTripMs = end - call.start < SLOW_MS ? this.roundTrip.ms.peek() : await this.roundTrip.measure();
    call.link = link;
    void this.publish();
  }

  private child(action: Action, options: SpanOptions): Span {
    const span = begin(options);
    if (options.name !== "pi_env.call") return span;
    // An action is listed from its first call. Most of the agent's steps make none.
    if (action.calls.length === 0) this.kept = [action, ...this.kept].slice(0, MOST_ACTIONS);
    if (action.calls.length < MOST_CALLS_EACH) action.calls.push(span);
    else action.omitted++;
    void this.publish();
    return span;
  }

  private readonly publish = coalesce(async () => {
    this.actions.value = [...this.kept];
  }, REDRAW_MS);
}

function begin({ name, attributes }: SpanOptions): Span {
  return { name, start: performance.now(), attributes: { ...attributes } };
}
