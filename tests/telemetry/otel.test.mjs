import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { createTelemetryAdapterConformance } from "@earendil-works/pi-telemetry/testing";
import { context as ambient, SpanStatusCode } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { AlwaysOffSampler } from "@opentelemetry/sdk-trace-base";
import { createOtelTelemetry } from "pi-env-web/otel";
import { normalize, startSdk } from "./sdk.mjs";

const TRACE = "0af7651916cd43dd8448eb211c80319c";
const SPAN = "b7ad6b7169203331";

function sdkFor(t, options) {
  const sdk = startSdk(options);
  t.after(() => sdk.close());
  return sdk;
}

describe("Pi's adapter conformance, on the OpenTelemetry SDK", () => {
  const cases = createTelemetryAdapterConformance(async () => {
    const sdk = startSdk();
    return {
      context: sdk.telemetry,
      propagation: sdk.telemetry.propagation,
      metrics: sdk.telemetry.metrics,
      getSpans: async () => normalize(await sdk.spans()),
      getMetrics: async () => sdk.measurements,
      [Symbol.asyncDispose]: () => sdk.close(),
    };
  });
  test("the suite has its optional groups", () => {
    for (const group of ["metrics", "propagation", "links"]) assert.ok(cases.some((each) => each.group === group));
  });
  for (const each of cases) test(`${each.group}: ${each.name}`, () => each.run());
});

test("the SDK aggregates measurements, in the buckets asked for", async (t) => {
  const sdk = sdkFor(t);
  const { metrics } = sdk.telemetry;
  metrics.counter("bytes", { unit: "By" }).add(5, { way: "in", absent: undefined });
  metrics.counter("bytes", { unit: "By" }).add(7, { way: "in" });
  metrics.upDownCounter("open").add(-2);
  const histogram = metrics.histogram("time", { boundaries: [1, 10] });
  for (const value of [0.5, 3, 4, 50]) histogram.record(value);

  const { bytes, open, time } = await sdk.metrics();
  assert.equal(bytes.descriptor.unit, "By");
  assert.deepEqual(
    bytes.dataPoints.map(({ attributes, value }) => [attributes, value]),
    [[{ way: "in" }, 12]],
  );
  assert.equal(open.dataPoints[0].value, -2);
  assert.deepEqual(time.dataPoints[0].value.buckets, { boundaries: [1, 10], counts: [1, 2, 1] });
});

test("a W3C carrier continues its trace, with its tracestate and without its baggage", async (t) => {
  const { propagation } = sdkFor(t).telemetry;
  const parent = propagation.extract({ traceparent: `00-${TRACE}-${SPAN}-01`, tracestate: "a=1,b=2", baggage: "k=v" });
  const { traceparent, ...rest } = await parent.startSpan({ name: "child" }, (span) => propagation.inject(span));
  assert.match(traceparent, new RegExp(`^00-${TRACE}-(?!${SPAN})[0-9a-f]{16}-01$`));
  assert.deepEqual(rest, { tracestate: "a=1,b=2" });
});

test("a later traceparent version is read, and a malformed one starts a new trace", (t) => {
  const { telemetry } = sdkFor(t);
  const { extract, inject } = telemetry.propagation;
  assert.deepEqual(inject(extract({ traceparent: `01-${TRACE}-${SPAN}-01-more` })), {
    traceparent: `00-${TRACE}-${SPAN}-01`,
  });
  for (const traceparent of [
    "",
    `ff-${TRACE}-${SPAN}-01`,
    `00-${TRACE}-${SPAN}-01-more`,
    `00-${TRACE.toUpperCase()}-${SPAN}-01`,
    `00-${"0".repeat(32)}-${SPAN}-01`,
    `00-${TRACE}-${"0".repeat(16)}-01`,
    `00-${TRACE}-${SPAN}`,
  ]) {
    assert.equal(extract({ traceparent }), telemetry, traceparent);
  }
});

test("a decision not to sample travels in the carrier", async (t) => {
  const sdk = sdkFor(t, { sampler: new AlwaysOffSampler() });
  const carrier = await sdk.telemetry.startSpan({ name: "dropped" }, (span) => span.propagation.inject(span));
  assert.match(carrier.traceparent, /-00$/);
  assert.deepEqual(await sdk.spans(), []);
});

test("an exception leaves its name and not its text", async (t) => {
  const sdk = sdkFor(t);
  await assert.rejects(sdk.telemetry.startSpan({ name: "throws" }, () => Promise.reject(new RangeError("/secret"))));
  const [span] = await sdk.spans();
  assert.equal(span.status.code, SpanStatusCode.ERROR);
  assert.deepEqual(span.attributes, { "error.type": "RangeError" });
  assert.doesNotMatch(JSON.stringify([span.status, span.events]), /secret/);
});

test("native spans nest under the adapter's, whose roots stay roots", async (t) => {
  const sdk = sdkFor(t);
  ambient.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  t.after(() => ambient.disable());
  await sdk.telemetry.startSpan({ name: "outer" }, async () => {
    await Promise.resolve();
    sdk.tracerProvider.getTracer("other").startSpan("native").end();
    await sdk.telemetry.startSpan({ name: "root" }, () => {});
  });
  const [native, root, outer] = await sdk.spans();
  assert.equal(native.parentSpanContext.spanId, outer.spanContext().spanId);
  assert.equal(root.parentSpanContext, undefined);
});

test("with no SDK registered, callbacks run and nothing is injected", async () => {
  const telemetry = createOtelTelemetry();
  telemetry.metrics.counter("unheard").add(1);
  assert.deepEqual(await telemetry.startSpan({ name: "x" }, (span) => [span.propagation.inject(span)]), [undefined]);
});
