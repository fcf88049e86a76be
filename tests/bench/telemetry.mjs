// What telemetry adds to the cheapest call that reaches a host: `fileInfo` on a local target, with no delay to hide in.
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { MeterProvider, MetricReader } from "@opentelemetry/sdk-metrics";
import { BasicTracerProvider, BatchSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { createOtelTelemetry } from "pi-env-web/otel";
import { bundle, getOrThrow, ROOT, removeDir, startRelay, tempDir } from "../support/index.mjs";

const WARM_UP_ROUNDS = 2000;
/** With fewer, the noise of a busy machine comes near the target. */
const ROUNDS = 20_000;
const TARGET_PERCENT = 2;

/** The built package with a switch that takes `traceCall` out, so that both sides can share one connection. */
async function importSwitchable(folder) {
  const addSwitch = async ({ path }) => {
    if (path !== join(ROOT, "dist/index.js")) return undefined;
    const source = await readFile(path, "utf8");
    const contents = source.replace(/function traceCall\(\w+, \w+, (\w+)\) {/, "$& if (bypassed) return $1();");
    if (contents === source) throw new Error(`${path} has no traceCall to take out`);
    return { contents: `let bypassed = false; export const bypass = (value) => { bypassed = value };\n${contents}` };
  };
  const plugin = { name: "switch", setup: (build) => build.onLoad({ filter: /dist.index\.js$/ }, addSwitch) };
  const source = 'export * from "pi-env-web"; export * from "@earendil-works/chord/context";';
  await writeFile(join(folder, "package.mjs"), await bundle({ source }, { plugins: [plugin] }));
  return import(pathToFileURL(join(folder, "package.mjs")));
}

/** Median milliseconds of each side. They take turns call by call, so that both meet the same noise. */
async function race(sides) {
  const times = sides.map(() => []);
  for (let round = 0; round < WARM_UP_ROUNDS + ROUNDS; round++) {
    for (const index of round % 2 === 0 ? [0, 1] : [1, 0]) {
      const began = performance.now();
      getOrThrow(await sides[index]());
      if (round >= WARM_UP_ROUNDS) times[index].push(performance.now() - began);
    }
  }
  return times.map((each) => each.sort((a, b) => a - b)[ROUNDS / 2]);
}

class IdleReader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}

/** Records and aggregates everything, and exports nothing. */
function recordingTelemetry() {
  const exporter = { export: (_spans, done) => done({ code: 0 }), async shutdown() {} };
  return createOtelTelemetry({
    tracerProvider: new BasicTracerProvider({ spanProcessors: [new BatchSpanProcessor(exporter)] }),
    meterProvider: new MeterProvider({ readers: [new IdleReader()] }),
  });
}

export default async function (report) {
  const folder = tempDir("bench");
  const api = await importSwitchable(folder);
  const relay = await startRelay();
  const connection = api.connect({ url: relay.url, token: await relay.token(), target: "local" });
  try {
    const env = new api.RemoteExecutionEnv({ connection, id: "local", cwd: folder });
    const side = (bypassed, context) => () => {
      api.bypass(bypassed);
      return env.fileInfo("package.mjs", context);
    };
    // As in a tool call, the span has to be looked up through the contexts that were derived from it.
    const derive = (context) => api.withCancel(api.withCancel(context).context).context;

    const noop = derive(api.BACKGROUND_CONTEXT);
    const [bare, traced] = await race([side(true, noop), side(false, noop)]);
    const value = (traced / bare - 1) * 100;
    const target = `< ${TARGET_PERCENT}`;
    report({ job: "telemetry: cost of the no-op context", value, unit: "%", target, met: value < TARGET_PERCENT });

    await recordingTelemetry().startSpan({ name: "parent" }, async (span) => {
      const [off, on] = await race([side(true, noop), side(false, derive(api.withTelemetry(span, noop)))]);
      report({ job: "telemetry: cost of a call recorded by OpenTelemetry", value: (on - off) * 1000, unit: "µs" });
    });
  } finally {
    await connection.close();
    await relay.stop();
    removeDir(folder);
  }
}
