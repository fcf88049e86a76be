// For a page: a Durable harness with the coding tools on a remote env, whose model makes the given calls in turn.
import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
import { createModels } from "@earendil-works/pi-ai/models";
import { fauxAssistantMessage, fauxProvider, fauxToolCall } from "@earendil-works/pi-ai/providers/faux";
import { createRegistry, Harness, MemoryStorage } from "@earendil-works/pi-durable";
import { CodingTools } from "@earendil-works/pi-durable/tools";
import { connect, RemoteExecutionEnv } from "pi-env-web";

/** Gives the run's `status`, and the tools' `results` as the model saw them. */
export default async function runAgent({ url, token, target, cwd, calls }) {
  const connection = connect({ url, token, target });
  const env = new RemoteExecutionEnv({ connection, id: `pi-env:${target}`, cwd });

  let results;
  const faux = fauxProvider();
  faux.setResponses([
    ...calls.map(([tool, input]) => fauxAssistantMessage(fauxToolCall(tool, input), { stopReason: "toolUse" })),
    ({ messages }) => {
      results = messages
        .filter((message) => message.role === "toolResult")
        .map(({ isError, content }) => ({ isError, text: content.map((block) => block.text).join("") }));
      return fauxAssistantMessage("Done.");
    },
  ]);
  const models = createModels();
  models.setProvider(faux.provider);
  const registry = createRegistry();
  registry.install(CodingTools);

  const harness = await Harness.open(new MemoryStorage(), { models, registry, env: () => env }, context);
  const { provider, id: modelId } = faux.getModel();
  const root = await harness.root(context, { agent: { model: { provider, modelId } } });
  const submission = await root.submit({ type: "input", content: "Make the test pass, and commit." }, context);
  const { status } = await submission.wait(context);
  await harness.close(context);
  await connection.close();
  return { status, results };
}
