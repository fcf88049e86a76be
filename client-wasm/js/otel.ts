/**
 * `pi-env-web/otel`: Pi's telemetry contract on top of `@opentelemetry/api`.
 *
 * The application owns the SDK, and with it sampling, export and flushing. This entry loads no wasm.
 */
import type {
  InstrumentOptions,
  SpanAttributes,
  SpanLink,
  SpanOptions,
  SpanStatus,
  TelemetryCarrier,
  TelemetryContext,
  TelemetryMetrics,
  TelemetryPropagation,
  TelemetrySpan,
} from "@earendil-works/pi-telemetry";
import {
  type Attributes,
  type AttributeValue,
  context as ambient,
  type Context,
  createTraceState,
  metrics as globalMetrics,
  isSpanContextValid,
  type Link,
  type Meter,
  type MeterProvider,
  ROOT_CONTEXT,
  type SpanContext,
  SpanStatusCode,
  type TracerProvider,
  trace,
} from "@opentelemetry/api";

/** Where spans and measurements go. */
export interface OtelTelemetryOptions {
  /** By default, the global tracer provider. */
  tracerProvider?: TracerProvider;
  /** By default, the global meter provider, which must be registered before the adapter is made. */
  meterProvider?: MeterProvider;
}

const SCOPE = "pi-env-web";

/** The OpenTelemetry side of every span and extracted parent, of any adapter, so that links can cross adapters. */
const nativeContexts = new WeakMap<TelemetryContext, Context>();

/**
 * Makes the adapter to give to `Harness.open` as `telemetry`, or to start spans on.
 *
 * Its spans are roots whatever span is active, since Pi passes parents explicitly. To continue a trace, start from
 * `propagation.extract(carrier)`, with W3C's `traceparent` and `tracestate` as the carrier.
 */
export function createOtelTelemetry(options: OtelTelemetryOptions = {}): Required<TelemetryContext> {
  const tracer = (options.tracerProvider ?? trace.getTracerProvider()).getTracer(SCOPE);
  const metrics = adaptMeter((options.meterProvider ?? globalMetrics.getMeterProvider()).getMeter(SCOPE));
  const propagation: TelemetryPropagation = {
    inject(context) {
      const spanContext = spanContextOf(context);
      return spanContext && toCarrier(spanContext);
    },
    extract(carrier) {
      const spanContext = carrier && fromCarrier(carrier);
      return spanContext ? childrenOf(trace.setSpanContext(ROOT_CONTEXT, spanContext)) : root;
    },
  };
  const root = childrenOf(ROOT_CONTEXT);

  /** What a settled span gives its late children. */
  const inert: TelemetrySpan = {
    metrics,
    propagation,
    startSpan: async (_options, callback) => callback(inert),
    addLink() {},
    addEvent() {},
    setAttributes() {},
    setStatus() {},
  };

  function childrenOf(parent: Context): Required<TelemetryContext> {
    const context: Required<TelemetryContext> = {
      metrics,
      propagation,
      startSpan: (options, callback) => runSpan(parent, options, callback),
    };
    nativeContexts.set(context, parent);
    return context;
  }

  async function runSpan<T>(parent: Context, options: SpanOptions, callback: (span: TelemetrySpan) => T | Promise<T>) {
    const start = { attributes: copy(options.attributes), links: toLinks(options.links ?? []) };
    const native = tracer.startSpan(options.name, start, parent);
    const inside = trace.setSpan(parent, native);
    let open = true;
    // Held back until the end: Pi's last status wins, while OpenTelemetry never takes one back.
    let status: SpanStatus | undefined;
    const span: TelemetrySpan = {
      metrics,
      propagation,
      startSpan: (options, child) => (open ? runSpan(inside, options, child) : inert.startSpan(options, child)),
      addLink(link) {
        if (open) native.addLinks(toLinks([link]));
      },
      addEvent(name, attributes) {
        if (open) native.addEvent(name, copy(attributes));
      },
      setAttributes(attributes) {
        if (open) native.setAttributes(copy(attributes));
      },
      setStatus(next) {
        status = structuredClone(next);
      },
    };
    nativeContexts.set(span, inside);
    try {
      // Active during the callback, so that instrumented `fetch` and database calls become its children.
      return await ambient.with(inside, callback, undefined, span);
    } catch (error) {
      // Only the name: an exception's message often quotes a path or a command.
      status ??= { status: "error", error: { name: error instanceof Error ? error.name : "_OTHER", message: "" } };
      throw error;
    } finally {
      open = false;
      if (status?.status === "error") {
        if (status.error) native.setAttribute("error.type", status.error.name);
        native.setStatus({ code: SpanStatusCode.ERROR, message: status.error?.message ?? "" });
      }
      native.end();
    }
  }

  return root;
}

function adaptMeter(meter: Meter): TelemetryMetrics {
  const describe = ({ description = "", unit = "" }: InstrumentOptions = {}) => ({ description, unit });
  return {
    counter(name, options) {
      const counter = meter.createCounter(name, describe(options));
      return { add: (value, attributes) => counter.add(value, copy(attributes)) };
    },
    upDownCounter(name, options) {
      const counter = meter.createUpDownCounter(name, describe(options));
      return { add: (value, attributes) => counter.add(value, copy(attributes)) };
    },
    histogram(name, options) {
      const advice = options?.boundaries ? { explicitBucketBoundaries: [...options.boundaries] } : {};
      const histogram = meter.createHistogram(name, { ...describe(options), advice });
      return {
        record: (value, attributes, context) =>
          histogram.record(value, copy(attributes), (context && nativeContexts.get(context)) ?? ROOT_CONTEXT),
      };
    },
  };
}

/** The SDK keeps the arrays that it is given, and a metric's `undefined` attribute would be a series of its own. */
function copy(attributes: SpanAttributes = {}): Attributes {
  const copied: Attributes = {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) copied[name] = typeof value === "object" ? ([...value] as AttributeValue) : value;
  }
  return copied;
}

function spanContextOf(context: TelemetryContext): SpanContext | undefined {
  const spanContext = trace.getSpanContext(nativeContexts.get(context) ?? ROOT_CONTEXT);
  return spanContext && isSpanContextValid(spanContext) ? spanContext : undefined;
}

function toLinks(links: readonly SpanLink[]): Link[] {
  return links.flatMap((link) => {
    const context = spanContextOf(link.context);
    return context ? [{ context, attributes: copy(link.attributes) }] : [];
  });
}

// The API package has no W3C propagator of its own. The global one may be unset, or may add baggage, which holds
// whatever the application put there and has no business on the relay.

function toCarrier({ traceId, spanId, traceFlags, traceState }: SpanContext): TelemetryCarrier {
  const traceparent = `00-${traceId}-${spanId}-${traceFlags.toString(16).padStart(2, "0")}`;
  const tracestate = traceState?.serialize();
  return tracestate ? { traceparent, tracestate } : { traceparent };
}

/** Version `ff` is invalid, and only versions after `00` may append fields. */
const TRACEPARENT = /^(?!ff)(?!00-.{53})[\da-f]{2}-([\da-f]{32})-([\da-f]{16})-([\da-f]{2})(?:-.*)?$/;

function fromCarrier({ traceparent = "", tracestate }: TelemetryCarrier): SpanContext | undefined {
  const [, traceId = "", spanId = "", flags = ""] = TRACEPARENT.exec(traceparent) ?? [];
  const spanContext = { traceId, spanId, traceFlags: Number.parseInt(flags, 16), isRemote: true };
  if (!isSpanContextValid(spanContext)) return undefined;
  return tracestate ? { ...spanContext, traceState: createTraceState(tracestate) } : spanContext;
}
