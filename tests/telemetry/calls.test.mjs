// The spans and metrics of env calls, through a real relay and daemon.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { withTelemetry } from "@earendil-works/chord/context";
import { InMemoryTelemetryContext } from "@earendil-works/pi-telemetry";
import { envTelemetrySchema, getJob, listJobs, searchFiles, startJob } from "pi-env-web";
import { context as background, getOrThrow, startChain, waitFor, withAbortSignal } from "../support/index.mjs";

const MARKER = "marker7f3a";
const CALL = envTelemetrySchema.spans["pi_env.call"];
let chain;

before(async () => {
  chain = await startChain({ target: "local", proxy: true });
  await chain.connection.info();
});
after(() => chain?.stop());

/** The spans and measurements of `work`, each checked against the schema and for the marker. */
async function record(work) {
  const telemetry = new InMemoryTelemetryContext();
  await telemetry.startSpan({ name: "parent" }, (span) => work(withTelemetry(span, background)));
  const [parent, ...spans] = telemetry.getSpans();
  const metrics = telemetry.getMetrics();
  for (const span of spans) {
    assert.deepEqual([span.name, span.parentId, span.settled], ["pi_env.call", parent.id, true]);
    assertDescribed(span.attributes, { ...CALL.startAttributes, ...CALL.endAttributes });
    for (const event of span.events) assertDescribed(event.attributes, CALL.events[event.name].attributes);
  }
  for (const { name, attributes } of metrics) assertDescribed(attributes, envTelemetrySchema.metrics[name].attributes);
  assert.doesNotMatch(JSON.stringify([spans, metrics]), new RegExp(MARKER));
  return { spans, metrics };
}

function assertDescribed(attributes, definitions) {
  for (const [name, value] of Object.entries(attributes)) {
    assert.equal(typeof value, definitions[name]?.type, name);
    assert.ok(definitions[name].values?.includes(value) ?? true, `${name} is ${value}`);
  }
  for (const [name, { required }] of Object.entries(definitions)) assert.ok(!required || name in attributes, name);
}

const total = (metrics, name, direction) =>
  metrics
    .filter((each) => each.name === name && each.attributes.direction === direction)
    .reduce((sum, { value }) => sum + value, 0);

test("every operation of the schema is one span, and none holds a path, a command or content", async () => {
  const env = await chain.newEnv({ connection: chain.connect(), shellEnv: { [MARKER]: MARKER } });
  const called = [];
  const { spans, metrics } = await record(async (context) => {
    const call = async (target, method, ...args) => {
      called.push(target === env ? method : `reader.${method}`);
      return getOrThrow(await target[method](...args, context));
    };
    await call(env, "absolutePath", MARKER);
    await call(env, "joinPath", [MARKER, MARKER]);
    for (const method of ["writeFile", "appendFile"]) await call(env, method, MARKER, `${MARKER}\n`);
    await call(env, "saveFile", MARKER, `${MARKER}\n${MARKER}\n`, {});
    await call(env, "truncateFile", MARKER, 15);
    for (const method of ["canonicalPath", "exists", "fileInfo", "flushFile", "readBinaryFile", "readTextFile"]) {
      await call(env, method, MARKER);
    }
    await call(env, "readTextLines", MARKER, undefined);
    await call(env, "listDir", ".");
    await call(env, "listFiles", ".", undefined);
    await call(env, "exec", `echo ${MARKER}`, { onOutput() {} });

    const bytes = await call(env, "openBinaryReader", MARKER, undefined);
    await call(bytes, "info");
    await call(bytes, "read", 0, 10);
    await call(bytes, "scanLines", { startLine: 0 });
    const lines = await call(env, "openTextLineReader", MARKER);
    await call(lines, "readLine");
    const entries = await call(env, "openDirReader", ".");
    await call(entries, "next", 10);
    for (const reader of [bytes, lines, entries]) await reader.close(context);
    await (await call(env, "watch", [{ path: MARKER }], () => {})).stop(context);

    await call(env, "createDir", `${MARKER}.d`, undefined);
    await call(env, "renameFile", MARKER, `${MARKER}.d/${MARKER}`);
    await call(env, "createTempDir", MARKER);
    await call(env, "createTempFile", { prefix: MARKER });
    await call(env, "remove", `${MARKER}.d`, { recursive: true });
    await env.cleanup(context);
    called.push("cleanup");

    const { connection, cwd } = chain;
    await searchFiles(connection, { cwd, pattern: MARKER, onMatch() {} }, context);
    called.push("searchFiles");
    const job = await startJob(connection, { name: MARKER, cwd, command: `echo ${MARKER}; sleep 600` }, context);
    await getJob(connection, MARKER, context);
    await listJobs(connection, { prefix: MARKER }, context);
    called.push("startJob", "getJob", "listJobs");
    const methods = { write: [MARKER], resize: [1, 1], closeStdin: [], foreground: [], kill: ["SIGCONT"], stop: [] };
    for (const [method, args] of Object.entries({ ...methods, wait: [], follow: [{ onData() {} }], remove: [] })) {
      await job[method](...args);
      called.push(`job.${method}`);
    }
    // This is how DurableBash runs a command.
    const asJob = { name: MARKER, mayStart: true, onFound() {} };
    getOrThrow(await env[Symbol.for("pi-env-web.jobs")].exec(asJob, `echo ${MARKER}`, { onOutput() {} }, context));
    called.push("job.exec");
  });

  assert.deepEqual(called.toSorted(), CALL.startAttributes.operation.values.toSorted());
  assert.deepEqual(
    spans.map(({ attributes, status }) => [attributes.operation, attributes.outcome, status.status]),
    called.map((operation) => [operation, "ok", "ok"]),
  );
  assert.equal(metrics.filter(({ name }) => name === "pi_env.call.duration").length, called.length);
});

test("a call's bytes and round trips are its own, also beside another", async () => {
  const size = 400_000;
  writeFileSync(join(chain.cwd, "down"), randomBytes(size));
  const { spans, metrics } = await record(async (context) => {
    await Promise.all([
      chain.env.readBinaryFile("down", context),
      chain.env.fileInfo("down", context),
      chain.env.joinPath(["a", "b"], context),
    ]);
    // Not beside the read, which would then drop what it had prefetched and fetch it again.
    await chain.env.writeFile("up", randomBytes(size), context);
  });
  const [down, small, local, up] = spans.map(({ attributes }) => attributes);
  const isAbout = (bytes, least) => assert.ok(bytes >= least && bytes < least + size / 10, `${bytes} for ${least}`);
  isAbout(up["bytes.sent"], size);
  isAbout(down["bytes.received"], size);
  for (const few of [up["bytes.received"], down["bytes.sent"], small["bytes.sent"], small["bytes.received"]]) {
    isAbout(few, 1);
  }
  assert.equal(small.round_trips, 1);
  assert.deepEqual([local["bytes.sent"], local["bytes.received"], local.round_trips], [0, 0, 0]);

  const sum = (name) => spans.reduce((sum, { attributes }) => sum + attributes[name], 0);
  assert.equal(total(metrics, "pi_env.call.bytes", "sent"), sum("bytes.sent"));
  assert.equal(total(metrics, "pi_env.call.bytes", "received"), sum("bytes.received"));
  assert.equal(total(metrics, "pi_env.call.round_trips"), sum("round_trips"));
});

test("a failure leaves its codes and not its text", async () => {
  const { env } = chain;
  const unreachable = await chain.newEnv({ connection: chain.connect({ url: `${MARKER}://` }) });
  const onOutput = () => {
    throw Object.assign(new Error(MARKER), { code: MARKER, lost: false });
  };
  const { spans } = await record(async (context) => {
    assert.match((await env.readTextFile(MARKER, context)).error.message, new RegExp(MARKER));
    await env.exec([MARKER], undefined, context);
    await env.exec("echo x", { onOutput }, context);
    await env.exec(`sleep 600 # ${MARKER}`, { timeout: 0.05 }, context);
    await env.readTextFile(MARKER, withAbortSignal(AbortSignal.abort(MARKER), context));
    await unreachable.fileInfo(MARKER, context);
    await env.exec("exit 3", undefined, context);
  });
  assert.deepEqual(
    spans.map(({ attributes, status }) => [attributes.outcome, attributes["error.code"], status.status]),
    [
      ["error", "not_found", "error"],
      ["error", "spawn_error", "error"],
      ["error", "callback_error", "error"],
      ["error", "timeout", "error"],
      ["aborted", "aborted", "error"],
      ["error", "unknown", "error"],
      ["ok", undefined, "ok"],
    ],
  );
  assert.equal(spans[0].attributes["error.cause"], "ENOENT");
  assert.equal(spans[5].attributes["error.cause"], "invalid_url");
});

test("a call that waits through a resume has it as an event, and the next call does not", async () => {
  const { spans, metrics } = await record(async (context) => {
    const running = chain.env.exec("touch started; until test -e go; do sleep 0.05; done", undefined, context);
    await waitFor(() => existsSync(join(chain.cwd, "started")));
    chain.proxy.cut();
    writeFileSync(join(chain.cwd, "go"), "");
    getOrThrow(await running);
    await chain.env.exists("go", context);
  });
  assert.deepEqual(
    spans.map(({ events }) => events.map(({ name }) => name)),
    [["pi_env.dial", "pi_env.reconnect"], []],
  );
  assert.equal(total(metrics, "pi_env.call.reconnects"), 1);
});

test("a context that has no telemetry at all is enough", async () => {
  assert.equal(getOrThrow(await chain.env.exists(".", { abortSignal: undefined })), true);
});

test("every attribute of a metric has a closed list of values", () => {
  for (const [metric, { attributes }] of Object.entries(envTelemetrySchema.metrics)) {
    for (const [name, { values }] of Object.entries(attributes)) assert.ok(values?.length <= 64, `${metric} ${name}`);
  }
});
