// The real OpenTelemetry SDK under the adapter, and its recordings in the form that Pi's conformance suite reads.
import { SpanStatusCode, trace } from "@opentelemetry/api";
import { MeterProvider, MetricReader } from "@opentelemetry/sdk-metrics";
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { createOtelTelemetry } from "pi-env-web/otel";

class OnDemandReader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}

/** An adapter on fresh providers. `spanProcessors` get the spans too. */
export function startSdk({ spanProcessors = [], sampler } = {}) {
  const exporter = new InMemorySpanExporter();
  const tracerProvider = new BasicTracerProvider({
    spanProcessors: [new SimpleSpanProcessor(exporter), ...spanProcessors],
    ...(sampler && { sampler }),
  });
  const reader = new OnDemandReader();
  const meterProvider = new MeterProvider({ readers: [reader] });
  const measurements = [];
  return {
    telemetry: createOtelTelemetry({ tracerProvider, meterProvider: tap(meterProvider, measurements) }),
    tracerProvider,
    measurements,
    async spans() {
      await tracerProvider.forceFlush();
      return exporter.getFinishedSpans();
    },
    /** What the SDK aggregated, by metric name. */
    async metrics() {
      const { resourceMetrics } = await reader.collect();
      const all = resourceMetrics.scopeMetrics.flatMap((scope) => scope.metrics);
      return Object.fromEntries(all.map((metric) => [metric.descriptor.name, metric]));
    },
    async close() {
      await Promise.all([tracerProvider.shutdown(), meterProvider.shutdown()]);
    },
  };
}

/**
 * The suite wants each measurement in order, and the SDK keeps only sums and buckets. So this logs what passes into the
 * SDK's instruments. It copies nothing, and so cannot hide an adapter that fails to.
 */
function tap(meterProvider, log) {
  return {
    getMeter(scope) {
      const meter = meterProvider.getMeter(scope);
      const factory = (create, kind, method) => (name, options) => {
        const instrument = meter[create](name, options);
        return {
          [method](value, attributes, context) {
            instrument[method](value, attributes, context);
            const exemplar = context && trace.getSpanContext(context);
            log.push({
              kind,
              name,
              value,
              attributes,
              description: options.description,
              unit: options.unit,
              boundaries: options.advice?.explicitBucketBoundaries,
              context: exemplar ? carrierOf(exemplar) : null,
            });
          },
        };
      };
      return {
        createCounter: factory("createCounter", "counter", "add"),
        createUpDownCounter: factory("createUpDownCounter", "upDownCounter", "add"),
        createHistogram: factory("createHistogram", "histogram", "record"),
      };
    },
  };
}

function carrierOf({ traceId, spanId, traceFlags }) {
  return { traceparent: `00-${traceId}-${spanId}-${traceFlags.toString(16).padStart(2, "0")}` };
}

/** Finished SDK spans as `RecordedTelemetrySpan`s. */
export function normalize(spans) {
  const ids = spans.map((span) => span.spanContext().spanId);
  return spans.map((span, index) => {
    const { "error.type": name, ...attributes } = span.attributes;
    const parent = span.parentSpanContext;
    return {
      id: index,
      parentId: parent && !parent.isRemote ? ids.indexOf(parent.spanId) : null,
      context: carrierOf(span.spanContext()),
      parentContext: parent ? carrierOf(parent) : null,
      name: span.name,
      attributes,
      events: span.events.map((event) => ({ name: event.name, attributes: event.attributes })),
      links: span.links.map((link) => ({ context: carrierOf(link.context), attributes: link.attributes })),
      status:
        span.status.code === SpanStatusCode.ERROR
          ? { status: "error", ...(name && { error: { name, message: span.status.message } }) }
          : { status: "ok" },
      settled: span.ended,
      endSequence: index,
    };
  });
}
