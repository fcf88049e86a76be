// A receiver of OTLP traces over HTTP, on loopback.
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import protobuf from "protobufjs";

/** The fields of OTLP that the tests read. What else a request holds is still in `bodies`. */
const Request = protobuf
  .parse(`syntax = "proto3";
    message Request { repeated ResourceSpans resource_spans = 1; }
    message ResourceSpans { Resource resource = 1; repeated ScopeSpans scope_spans = 2; }
    message Resource { repeated Attribute attributes = 1; }
    message ScopeSpans { repeated Span spans = 2; }
    message Span {
      bytes trace_id = 1; bytes span_id = 2; bytes parent_span_id = 4; string name = 5;
      repeated Attribute attributes = 9; repeated Event events = 11; Status status = 15;
    }
    message Event { string name = 2; }
    message Status { string message = 2; int32 code = 3; }
    message Attribute { string key = 1; Value value = 2; }
    message Value { oneof value { string text = 1; bool flag = 2; int64 whole = 3; double real = 4; } }`)
  .root.lookupType("Request");

const STATUS_ERROR = 2;

export async function startReceiver() {
  const receiver = { spans: [], bodies: [], headers: [] };
  const server = createServer(async (request, response) => {
    // An exporter that is killed leaves half a request.
    const body = await buffer(request).catch(() => undefined);
    if (!body || request.url !== "/v1/traces") return void response.writeHead(404).end();
    receiver.bodies.push(body);
    receiver.headers.push(request.headers);
    receiver.spans.push(...decode(body));
    response.writeHead(200, { "content-type": "application/x-protobuf" }).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return Object.assign(receiver, {
    url: `http://127.0.0.1:${server.address().port}`,
    /** A span, its parent and so on, as far as they have arrived. */
    lineage(span) {
      const parent = receiver.spans.find(({ id, trace }) => id === span.parent && trace === span.trace);
      return [span, ...(parent ? receiver.lineage(parent) : [])];
    },
    async stop() {
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
    },
  });
}

function decode(body) {
  const { resourceSpans } = Request.toObject(Request.decode(body), { longs: Number, arrays: true });
  const toObject = (list) => Object.fromEntries(list.map(({ key, value }) => [key, Object.values(value)[0]]));
  const hex = (bytes = []) => Buffer.from(bytes).toString("hex");
  return resourceSpans.flatMap(({ resource, scopeSpans }) =>
    scopeSpans
      .flatMap((scope) => scope.spans)
      .map((span) => ({
        service: toObject(resource.attributes)["service.name"],
        trace: hex(span.traceId),
        id: hex(span.spanId),
        parent: hex(span.parentSpanId),
        name: span.name,
        attributes: toObject(span.attributes),
        events: span.events.map((event) => event.name),
        failed: span.status?.code === STATUS_ERROR,
      })),
  );
}
