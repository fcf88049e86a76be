/**
 * The span and the metrics of an env call, on the contract of `@earendil-works/pi-telemetry`.
 *
 * `traceCall` never sees a call's arguments, and of its result it reads only error codes. That is what keeps paths,
 * commands, content and error text out of telemetry.
 */
import type { Context } from "@earendil-works/chord/context";
import type { Result } from "@earendil-works/pi-durable/env";
import {
  createTypedMetrics,
  createTypedSpanStarter,
  defineTelemetrySchema,
  NOOP_TELEMETRY_CONTEXT,
  NOOP_TELEMETRY_METRICS,
  type TelemetryMetrics,
  type TelemetrySpan,
} from "@earendil-works/pi-telemetry";

const OPERATIONS = [
  "absolutePath",
  "appendFile",
  "canonicalPath",
  "cleanup",
  "createDir",
  "createTempDir",
  "createTempFile",
  "exec",
  "exists",
  "fileInfo",
  "flushFile",
  "joinPath",
  "listDir",
  "listFiles",
  "openBinaryReader",
  "openDirReader",
  "openTextLineReader",
  "readBinaryFile",
  "readTextFile",
  "readTextLines",
  "remove",
  "renameFile",
  "saveFile",
  "searchFiles",
  "truncateFile",
  "watch",
  "writeFile",
  "reader.info",
  "reader.next",
  "reader.read",
  "reader.readLine",
  "reader.scanLines",
  "getJob",
  "listJobs",
  "startJob",
  "job.closeStdin",
  "job.exec",
  "job.follow",
  "job.foreground",
  "job.kill",
  "job.remove",
  "job.resize",
  "job.stop",
  "job.wait",
  "job.write",
] as const;

/** A method of `RemoteExecutionEnv`, or of a reader that it opened, or an operation on jobs. */
export type Operation = (typeof OPERATIONS)[number];

const OUTCOMES = ["ok", "error", "aborted"] as const;

const operation = { type: "string", required: true, values: OPERATIONS, description: "The method called." } as const;
const outcome = { type: "string", values: OUTCOMES, description: "How the call ended." } as const;

/** Every span, event and metric that this package records. */
export const envTelemetrySchema = defineTelemetrySchema({
  version: 1,
  spans: {
    "pi_env.call": {
      description: "One call of an env, of a reader or on jobs.",
      parents: { kind: "any" },
      startAttributes: { operation },
      endAttributes: {
        outcome,
        "error.code": { type: "string", description: "The code of the FileError or ExecutionError." },
        "error.cause": { type: "string", description: "The code of the RemoteError behind it." },
        "bytes.sent": { type: "number", description: "Bytes of its requests." },
        "bytes.received": { type: "number", description: "Bytes of its replies and output." },
        round_trips: { type: "number", description: "Round trips that it waited for." },
      },
      events: {
        "pi_env.dial": { description: "It began to wait for a dial.", attributes: {} },
        "pi_env.reconnect": { description: "The session resumed on a new socket.", attributes: {} },
      },
      status: { default: "ok", errorWhen: "The call returns an error or throws." },
    },
  },
  metrics: {
    "pi_env.call.duration": {
      kind: "histogram",
      description: "Time from a call to its result.",
      unit: "ms",
      boundaries: [1, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 10_000, 60_000],
      attributes: { operation, outcome: { ...outcome, required: true } },
    },
    "pi_env.call.bytes": {
      kind: "counter",
      description: "Bytes moved by calls.",
      unit: "By",
      attributes: {
        operation,
        direction: { type: "string", required: true, values: ["sent", "received"], description: "From the client." },
      },
    },
    "pi_env.call.round_trips": {
      kind: "counter",
      description: "Round trips that calls waited for.",
      attributes: { operation },
    },
    "pi_env.call.reconnects": {
      kind: "counter",
      description: "Resumes that calls waited through.",
      attributes: { operation },
    },
  },
});

/** How a call in progress tells its span what happens to it. */
export interface CallObserver {
  /** The call causes a dial or waits through one. Returns what carries the trace on to the relay. */
  carrier(): Record<string, string> | undefined;
  /** The session resumed during the call. */
  reconnected(): void;
  /** The call's totals; given once, before it settles. */
  measured(bytesSent: number, bytesReceived: number, roundTrips: number): void;
}

/** A carrier travels in the opening message, which the relay limits. W3C's two fields need about 600. */
const MAX_CARRIER_CHARS = 2048;

type Run<T, E> = (observer: CallObserver | undefined) => Promise<Result<T, E>>;

/**
 * Runs a call as a span under `context.telemetry`. `run` starts synchronously, and only microtasks come between its
 * result and the caller: a prefetched snapshot lives no longer than the host's current task.
 */
export function traceCall<T, E extends { code: string }>(
  operation: Operation,
  context: Context,
  run: Run<T, E>,
): Promise<Result<T, E>> {
  // Pi's own environments read only `abortSignal`, so a context made by hand may have nothing else.
  const parent = context.telemetry ?? NOOP_TELEMETRY_CONTEXT;
  return parent === NOOP_TELEMETRY_CONTEXT ? run(undefined) : record(operation, parent, run);
}

function record<T, E extends { code: string }>(operation: Operation, parent: TelemetrySpan, run: Run<T, E>) {
  const { duration, bytes, roundTrips, reconnects } = instrumentsOf(parent.metrics ?? NOOP_TELEMETRY_METRICS);
  return createTypedSpanStarter(parent, [envTelemetrySchema])("pi_env.call", { operation }, async (span) => {
    const started = performance.now();
    // Stands if `run` throws. A span left without a status would be given the exception's text.
    let error: Failure | undefined = { code: "unknown" };
    try {
      const result = await run({
        carrier() {
          span.addEvent("pi_env.dial");
          const carrier = span.propagation?.inject(span);
          return carrier && JSON.stringify(carrier).length <= MAX_CARRIER_CHARS ? carrier : undefined;
        },
        reconnected() {
          span.addEvent("pi_env.reconnect");
          reconnects.add(1, { operation });
        },
        measured(sent, received, trips) {
          span.setAttributes({ "bytes.sent": sent, "bytes.received": received, round_trips: trips });
          bytes.add(sent, { operation, direction: "sent" });
          bytes.add(received, { operation, direction: "received" });
          roundTrips.add(trips, { operation });
        },
      });
      error = result.ok ? undefined : result.error;
      return result;
    } finally {
      const outcome = error === undefined ? "ok" : error.code === "aborted" ? "aborted" : "error";
      span.setAttributes({ outcome });
      if (error !== undefined) {
        const cause = causeCode(error);
        span.setAttributes({ "error.code": error.code, ...(cause && { "error.cause": cause }) });
        span.setStatus({ status: "error", error: { name: error.code, message: error.code } });
      }
      duration.record(performance.now() - started, { operation, outcome }, span);
    }
  });
}

interface Failure {
  code: string;
  cause?: unknown;
}

/** A cause may also be whatever a user's callback threw, whose `code` could hold anything. */
function causeCode({ code, cause }: Failure): string | undefined {
  if (code === "callback_error" || !(cause instanceof Error && "lost" in cause && "code" in cause)) return undefined;
  return typeof cause.code === "string" && /^\w{1,40}$/.test(cause.code) ? cause.code : undefined;
}

function createInstruments(metrics: TelemetryMetrics) {
  const typed = createTypedMetrics(metrics, [envTelemetrySchema]);
  return {
    duration: typed.histogram("pi_env.call.duration"),
    bytes: typed.counter("pi_env.call.bytes"),
    roundTrips: typed.counter("pi_env.call.round_trips"),
    reconnects: typed.counter("pi_env.call.reconnects"),
  };
}

const instruments = new WeakMap<TelemetryMetrics, ReturnType<typeof createInstruments>>();

function instrumentsOf(metrics: TelemetryMetrics) {
  const found = instruments.get(metrics) ?? createInstruments(metrics);
  instruments.set(metrics, found);
  return found;
}
