// A Durable harness whose model makes the given `bash` calls in turn. Run as a program, it keeps its state in a folder,
// so that it can be killed and started again.
import { BACKGROUND_CONTEXT } from "@earendil-works/chord/context";
import { createModels } from "@earendil-works/pi-ai/models";
import { fauxAssistantMessage, fauxProvider, fauxToolCall } from "@earendil-works/pi-ai/providers/faux";
import { createRegistry, Harness, MemoryStorage } from "@earendil-works/pi-durable";
import { openNodeJsonlStorage } from "@earendil-works/pi-durable/storage/jsonl/node";
import { CodingTools } from "@earendil-works/pi-durable/tools";
import { connect, RemoteExecutionEnv } from "pi-env-web";
import { DurableBash } from "pi-env-web/durable";
import { waitFor } from "../support/wait.mjs";

/** `run()` submits the one prompt, or waits for it again, and gives the results as the model sees them. */
export async function openHarness({
  env,
  calls,
  folder,
  storage,
  durable = true,
  settings,
  context = BACKGROUND_CONTEXT,
}) {
  const faux = fauxProvider();
  const answer = ({ messages }) => {
    const call = calls[messages.filter(({ role }) => role === "toolResult").length];
    return call
      ? fauxAssistantMessage(fauxToolCall("bash", call), { stopReason: "toolUse" })
      : fauxAssistantMessage("Done.");
  };
  faux.setResponses(Array(calls.length + 1).fill(answer));
  const models = createModels();
  models.setProvider(faux.provider);
  const registry = createRegistry();
  registry.install(CodingTools);
  if (durable) registry.install(DurableBash);

  storage ??= folder ? await openNodeJsonlStorage(folder, context) : new MemoryStorage();
  const harness = await Harness.open(storage, { models, registry, settings, env: () => env }, context);
  const { provider, id: modelId } = faux.getModel();
  const root = await harness.root(context, { agent: { model: { provider, modelId } } });

  async function toolResults() {
    const { items } = await root.entries({}, 1000, undefined, context);
    const messages = items.toSorted((one, other) => one.id - other.id).flatMap((entry) => entry.model ?? []);
    return messages.filter(({ role }) => role === "toolResult");
  }
  const textOf = (content) => content.map((block) => block.text).join("");
  const results = async () => (await toolResults()).map(({ isError, content }) => ({ isError, text: textOf(content) }));

  return {
    results,
    durations: async () => (await toolResults()).map(({ durationMs }) => durationMs),
    runningTasks: async () => (await storage.scanTasks({ status: "running" }, 100, undefined, context)).items,
    async run() {
      await (await root.submit({ type: "input", content: "Go.", requestId: "only" }, context)).wait(context);
      return results();
    },
    abort: () => root.abort(context),
    close: () => harness.close(context),
  };
}

if (import.meta.filename === process.argv[1]) {
  const { link, cwd, ...options } = JSON.parse(process.argv[2]);
  const connection = connect(link);
  connection.onStateChange(({ status }) => console.log(status));
  const harness = await openHarness({ ...options, env: new RemoteExecutionEnv({ connection, id: "host", cwd }) });
  harness.run();
  await waitFor(async () => (await harness.runningTasks()).some(({ memos }) => memos?.["pi-env-web.started"]));
  console.log("start is stored");
}
