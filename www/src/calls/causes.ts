/** Works out where a call's time went, from its span. What the page cannot tell apart is called unknown. */
import { bytes, count, duration } from "../ui/format.ts";
import type { Span } from "./recorder.ts";

/** A call that moves less than this cannot be what kept the link busy. */
const OWN_DATA_BYTES = 4 << 10;
/** A program's output comes as it is printed, so the link may have been waiting for the program. */
const PROGRAMS = ["exec", "job.exec", "job.follow", "job.wait", "searchFiles"];

export const CAUSES = { outage: "Outage", trips: "Latency", data: "Data", host: "Host", unknown: "Unknown" } as const;
type Cause = keyof typeof CAUSES;

const number = (span: Span, name: string) => Number(span.attributes[name] ?? 0);
const bytesOf = (span: Span) => number(span, "bytes.sent") + number(span, "bytes.received");

/** Milliseconds by cause, in the order in which they are drawn. */
export function causesOf(call: Span, now: number): [Cause, number][] {
  const total = (call.end ?? now) - call.start;
  const { link, roundTripMs } = call;
  if (!link) return [["unknown", total]];
  const outage = Math.min(total, link.down);
  const trips = Math.min(total - outage, number(call, "round_trips") * (roundTripMs ?? 0));
  const rest = total - outage - trips;
  const busy = Math.min(rest, link.busy);
  const isOwnData = bytesOf(call) >= OWN_DATA_BYTES && !PROGRAMS.includes(String(call.attributes.operation));
  // A link is silent for a while before it is found to be down, and without a round trip's length silence says nothing.
  const isHostsSilence = outage === 0 && roundTripMs !== undefined;
  return [
    ["outage", outage],
    ["trips", trips],
    [isOwnData ? "data" : "unknown", busy],
    [isHostsSilence ? "host" : "unknown", rest - busy],
  ];
}

/** Answers "why was that slow?" for the calls of one action. */
export function verdict(calls: Span[], now: number): string {
  if (calls.some(({ end }) => end === undefined)) return "still running";
  const sums = { outage: 0, trips: 0, data: 0, host: 0, unknown: 0 };
  for (const call of calls) for (const [cause, ms] of causesOf(call, now)) sums[cause] += ms;
  const most = Math.max(...Object.values(sums));
  const trips = calls.reduce((sum, call) => sum + number(call, "round_trips"), 0);
  if (sums.outage === most) return "waited for the link";
  if (sums.trips === most) return `${count(trips, "round trip")} of ${duration(sums.trips / trips)}`;
  if (sums.data === most) return `moved ${bytes(calls.reduce((sum, call) => sum + bytesOf(call), 0))}`;
  return sums.host === most ? "work on the host" : "cause unknown";
}

export function details(call: Span): string {
  if (call.end === undefined) return "running";
  const failure = call.attributes["error.cause"] ?? call.attributes["error.code"];
  return [count(number(call, "round_trips"), "trip"), bytes(bytesOf(call)), failure].filter(Boolean).join(" · ");
}
