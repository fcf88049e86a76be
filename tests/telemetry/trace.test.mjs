// One trace from a Pi Durable agent to the relay's ssh login, at an OTLP receiver, and the relay's metrics.
import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { withTelemetry } from "@earendil-works/chord/context";
import { createModels } from "@earendil-works/pi-ai/models";
import { fauxAssistantMessage, fauxProvider, fauxToolCall } from "@earendil-works/pi-ai/providers/faux";
import { createRegistry, Harness, MemoryStorage } from "@earendil-works/pi-durable";
import { CodingTools } from "@earendil-works/pi-durable/tools";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { BatchSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { envTelemetrySchema } from "pi-env-web";
import { context, getOrThrow, ROOT, run, startChain, waitFor } from "../support/index.mjs";
import { startReceiver } from "./receiver.mjs";
import { startSdk } from "./sdk.mjs";

/** Every path, command and content here has it, and so has the token's subject. */
const MARKER = "marker7f3a";
const RELAY = "pi-env-relay";

const TOOL_CALLS = [
  ["write", { path: `${MARKER}-path`, content: `${MARKER}-content` }],
  ["edit", { path: `${MARKER}-path`, edits: [{ oldText: "content", newText: `${MARKER}-edit` }] }],
  ["read", { path: `${MARKER}-path` }],
  ["bash", { command: `touch started; until test -e go; do sleep 0.05; done; echo ${MARKER}-output` }],
  ["read", { path: `${MARKER}-absent` }],
  ["bash", { command: `${MARKER}-command` }],
];

let receiver, sdk, chain, token, transcript;

const fromRelay = (name) => receiver.spans.filter((span) => span.service === RELAY && span.name === name);
const arrival = (name, wanted = () => true) => waitFor(() => fromRelay(name).find(wanted), `the relay's ${name}`);

async function scrape() {
  const [, url] = await chain.relay.process.waitForOutput(/metrics on (\S+)\s/);
  return (await fetch(url)).text();
}

/** The agent's first tool call causes the first dial, and its link is cut during a command. */
async function runAgent(env) {
  const faux = fauxProvider();
  const calls = TOOL_CALLS.map((call) => fauxAssistantMessage(fauxToolCall(...call), { stopReason: "toolUse" }));
  faux.setResponses([...calls, fauxAssistantMessage(`${MARKER}-answer`)]);
  const [models, registry] = [createModels(), createRegistry()];
  models.setProvider(faux.provider);
  registry.install(CodingTools);
  const options = { models, registry, env: () => env, telemetry: sdk.telemetry };
  const harness = await Harness.open(new MemoryStorage(), options, context);
  const { provider, id } = faux.getModel();
  const root = await harness.root(context, { agent: { model: { provider, modelId: id } } });

  const submission = await root.submit({ type: "input", content: `${MARKER}-prompt` }, context);
  await waitFor(() => existsSync(join(env.cwd, "started")));
  chain.proxy.cut();
  writeFileSync(join(env.cwd, "go"), "");
  assert.equal((await submission.wait(context)).status, "done");
  const { items } = await root.entries({ order: "ascending" }, 100, undefined, context);
  await harness.close(context);
  return items.flatMap((entry) => entry.model ?? []);
}

before(async () => {
  receiver = await startReceiver();
  const exporter = new OTLPTraceExporter({ url: `${receiver.url}/v1/traces` });
  sdk = startSdk({ spanProcessors: [new BatchSpanProcessor(exporter)] });
  const telemetry = {
    otlp_endpoint: receiver.url,
    otlp_headers: { "x-tenant": "tests" },
    metrics_listen: "127.0.0.1:0",
  };
  chain = await startChain({ proxy: true, relay: { settings: { telemetry, limits: { logins_per_target: 1 } } } });
  token = await chain.relay.token({ subject: `${MARKER}-subject` });
  const cwd = chain.sshd.makeDir(join(chain.cwd, `${MARKER}-cwd`));
  transcript = await runAgent(await chain.newEnv({ connection: chain.connect({ token }), cwd }));
  await sdk.tracerProvider.forceFlush();
  await arrival("link.open", (span) => span.attributes.mode === "new");
  await arrival("link.open", (span) => span.attributes.mode === "resume");
});

after(async () => {
  await chain?.stop();
  await sdk?.close();
  await receiver?.stop();
});

test("one trace leads from the prompt through a tool call and the client to the relay's ssh login", async () => {
  const lineage = receiver.lineage(await arrival("ssh.login"));
  const [, open, call, phase] = lineage;
  assert.deepEqual([open.name, open.attributes.target, open.service], ["link.open", "ssh", RELAY]);
  assert.deepEqual([call.name, call.events], ["pi_env.call", ["pi_env.dial"]]);
  assert.deepEqual([phase.name, phase.attributes["tool.name"]], ["pi.durable.phase", "write"]);
  assert.deepEqual(
    lineage.slice(4).map(({ name }) => name),
    ["pi.durable.phase", "pi.durable.submit"],
  );
  assert.equal(lineage.at(-1).parent, "");
  for (const name of ["authorise", "deploy"]) await arrival(name, ({ parent }) => parent === open.id);
  assert.equal(chain.sshd.logins(), 1);
});

test("the relay's resume is under the command that waited for it, in the same trace", async () => {
  const [resume, , call, phase] = receiver.lineage(await arrival("resume"));
  assert.deepEqual([call.attributes.operation, call.events], ["exec", ["pi_env.dial", "pi_env.reconnect"]]);
  assert.equal(phase.attributes["tool.name"], "bash");
  assert.equal(resume.trace, (await arrival("ssh.login")).trace);
  assert.ok(receiver.headers.some((headers) => headers["x-tenant"] === "tests"));
});

test("a carrier from a session that was let in does not let a bad token in", async () => {
  const { trace, id } = await arrival("authorise");
  const parent = sdk.telemetry.propagation.extract({ traceparent: `00-${trace}-${id}-01` });
  const env = await chain.newEnv({ connection: chain.connect({ token: `${MARKER}-token` }) });
  const logins = chain.sshd.logins();
  const result = await parent.startSpan({ name: "try" }, (span) => env.exists(".", withTelemetry(span, context)));

  assert.equal(result.ok, false);
  const refused = await arrival("authorise", (span) => span.failed);
  assert.deepEqual([refused.trace, refused.attributes["error.code"]], [trace, result.error.cause.code]);
  assert.equal(chain.sshd.logins(), logins);
});

test("a carrier that means nothing, or is huge, costs a call nothing but its trace", async () => {
  for (const carrier of [{ traceparent: MARKER, other: MARKER }, { traceparent: "0".repeat(1 << 20) }]) {
    const propagation = { inject: () => carrier, extract: () => span };
    const span = { ...context.telemetry, propagation, startSpan: async (_, callback) => callback(span) };
    const env = await chain.newEnv({ connection: chain.connect() });
    assert.equal(getOrThrow(await env.exists(".", withTelemetry(span, context))), true);
  }
});

test("a login that waits for its turn says so", async () => {
  const connections = [chain.connect(), chain.connect(), chain.connect()];
  await Promise.all(connections.map((connection) => connection.info()));
  await Promise.all(connections.map((connection) => connection.close()));
  const { parent } = await arrival("login.queue");
  await arrival("link.open", ({ id }) => id === parent);
});

test("promtool accepts the relay's metrics, which count what happened and have a listener of their own", async () => {
  const metrics = await scrape();
  const { code, stdout, stderr } = await run("promtool", ["check", "metrics"], { input: metrics });
  assert.deepEqual([code, stdout + stderr], [0, ""]);
  assert.match(metrics, /^pi_env_relay_resumes_total 1$/m);
  const started = chain.relay.log().match(/session started/g).length;
  assert.match(metrics, new RegExp(`^pi_env_relay_sessions_started_total{target="ssh"} ${started}$`, "m"));
  assert.doesNotMatch(await (await fetch(`${chain.relay.httpUrl}/metrics`)).text(), /pi_env_relay_/);
});

test("no span or metric holds a marker or the token, though the tools saw them all", async () => {
  const results = transcript.filter(({ role }) => role === "toolResult");
  assert.deepEqual(
    results.map((result) => [result.isError, JSON.stringify(result.content).includes(MARKER)]),
    [false, false, false, false, true, true].map((isError) => [isError, true]),
  );

  await sdk.tracerProvider.forceFlush();
  const everything = [...receiver.bodies, await scrape(), JSON.stringify(sdk.measurements)].join("\n");
  // The bodies are searchable as they are: neither compressed nor encoded.
  for (const present of ["ssh.login", "pi_env.call", "pi_env.call.duration"]) assert.ok(everything.includes(present));
  for (const absent of [MARKER, chain.sshd.dir, ...token.split(".")]) {
    const at = everything.indexOf(absent);
    assert.equal(at, -1, everything.slice(Math.max(0, at - 200), at + 200));
  }
});

// By now the tests above have made the relay give every kind of span and metric.
test("docs/telemetry.md has every span, event, attribute and metric, and no other metric", async () => {
  const page = readFileSync(join(ROOT, "docs/telemetry.md"), "utf8");
  const [metrics, relaySpans] = [await scrape(), receiver.spans.filter(({ service }) => service === RELAY)];
  const metricNames = [
    ...Object.keys(envTelemetrySchema.metrics),
    ...[...metrics.matchAll(/^# TYPE (\S+)/gm)].map(([, name]) => name),
  ];
  const names = [
    ...Object.entries(envTelemetrySchema.spans).flatMap(([name, { startAttributes, endAttributes, events }]) => [
      name,
      ...Object.keys({ ...startAttributes, ...endAttributes, ...events }),
    ]),
    ...Object.values(envTelemetrySchema.metrics).flatMap(({ attributes }) => Object.keys(attributes)),
    ...relaySpans.flatMap(({ name, attributes }) => [name, ...Object.keys(attributes)]),
    ...[...metrics.matchAll(/[{,](?!le=)(\w+)="/g)].map(([, label]) => label),
  ];
  assert.deepEqual([...new Set(names.filter((name) => !page.includes(`\`${name}\``)))], []);
  const listed = [...page.matchAll(/^\| `(\S+)` \| (?:counter|gauge|histogram)\b/gm)].map(([, name]) => name);
  assert.deepEqual(listed.toSorted(), metricNames.toSorted());
});

test("a collector that is down holds up no call", async () => {
  await receiver.stop();
  receiver = undefined;
  const env = await chain.newEnv({ connection: chain.connect() });
  assert.equal(getOrThrow(await env.exists(".", context)), true);
});
