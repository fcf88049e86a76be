/** A telemetry adapter that keeps the latest env calls in memory, grouped by the action that made them. */
import type { SpanAttributes, SpanOptions, TelemetryContext, TelemetrySpan } from "@earendil-works/pi-telemetry";
import { signal } from "@preact/signals";
import { coalesce } from "../workspace/timing.ts";

const MOST_ACTIONS = 100;
const MOST_CALLS_EACH = 40;
const REDRAW_MS = 200;

export interface Span {
  name: string;
  start: number;
  end?: number;
  attributes: SpanAttributes;
  events: { name: string; at: number }[];
  /** The link's round trip when it ended. */
  roundTripMs?: number;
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

  constructor(private readonly roundTripMs: () => number | undefined) {}

  startSpan<T>(options: SpanOptions, callback: (span: TelemetrySpan) => T | Promise<T>): Promise<T> {
    const action = { ...begin(options), id: ++this.serial, calls: [], omitted: 0 };
    return this.run(action, action, callback);
  }

  clear(): void {
    this.kept = [];
    this.actions.value = [];
  }

  private async run<T>(action: Action, span: Span, callback: (span: TelemetrySpan) => T | Promise<T>): Promise<T> {
    try {
      return await callback({
        startSpan: (options, inner) => this.run(action, this.child(action, options), inner),
        addEvent: (name) => void (name.startsWith("pi_env.") && span.events.push({ name, at: performance.now() })),
        setAttributes: (attributes) => void Object.assign(span.attributes, attributes),
        // The outcome is among a call's attributes.
        setStatus() {},
        addLink() {},
      });
    } finally {
      span.end = performance.now();
      span.roundTripMs = this.roundTripMs();
      void this.publish();
    }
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
  return { name, start: performance.now(), attributes: { ...attributes }, events: [] };
}
