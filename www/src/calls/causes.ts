/** Estimates where a call's time went, from its span. */
import { bytes, count, duration } from "../ui/format.ts";
import type { Span } from "./recorder.ts";

/** From this size on, time that round trips do not explain is put down to the data rather than to the host. */
const BULK_BYTES = 64 << 10;

export const CAUSES = { outage: "Outage", trips: "Latency", data: "Data", host: "Host" } as const;
type Cause = keyof typeof CAUSES;

const number = (span: Span, name: string) => Number(span.attributes[name] ?? 0);
const bytesOf = (span: Span) => number(span, "bytes.sent") + number(span, "bytes.received");

/** Milliseconds by cause, in the order in which they are drawn. */
export function causesOf(call: Span, now: number): [Cause, number][] {
  const total = (call.end ?? now) - call.start;
  // The span says when the link came back but not when it went, so all before that counts.
  const back = call.events.findLast(({ name }) => name === "pi_env.reconnect")?.at;
  const dialled = call.events.some(({ name }) => name === "pi_env.dial");
  const network = number(call, "round_trips") * (call.roundTripMs ?? 0);
  const outage = back === undefined ? (dialled ? Math.max(0, total - network) : 0) : back - call.start;
  const trips = Math.min(total - outage, network);
  return [
    ["outage", outage],
    ["trips", trips],
    [bytesOf(call) >= BULK_BYTES ? "data" : "host", total - outage - trips],
  ];
}

/** Answers "why was that slow?" for the calls of one action. */
export function verdict(calls: Span[], now: number): string {
  const sums = { outage: 0, trips: 0, data: 0, host: 0 };
  for (const call of calls) for (const [cause, ms] of causesOf(call, now)) sums[cause] += ms;
  const most = Math.max(...Object.values(sums));
  if (sums.outage === most) return "waited for the link";
  if (calls.some(({ end }) => end === undefined)) return "still running";
  const trips = calls.reduce((sum, call) => sum + number(call, "round_trips"), 0);
  if (sums.trips === most) return `${count(trips, "round trip")} of ${duration(sums.trips / trips)}`;
  return sums.data === most
    ? `moved ${bytes(calls.reduce((sum, call) => sum + bytesOf(call), 0))}`
    : "work on the host";
}

export function details(call: Span): string {
  if (call.end === undefined) return "running";
  const failure = call.attributes["error.cause"] ?? call.attributes["error.code"];
  return [count(number(call, "round_trips"), "trip"), bytes(bytesOf(call)), failure].filter(Boolean).join(" · ");
}
