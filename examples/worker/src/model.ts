/** The agents' model. For a provider that pi-ai knows, use its factory in place of `createProvider`. */
import { openAICompletionsApi } from "@earendil-works/pi-ai/api/openai-completions.lazy";
import { createModels, createProvider } from "@earendil-works/pi-ai/models";
import type { Settings } from "./settings";

export function modelOf({ MODEL_ID = "" }: Settings) {
  return { provider: "configured", modelId: MODEL_ID };
}

export function modelsOf(settings: Settings) {
  const { provider, modelId } = modelOf(settings);
  // Local servers want no key, but the client insists on sending one.
  const apiKey = settings.MODEL_API_KEY || "none";
  const models = createModels();
  models.setProvider(
    createProvider({
      id: provider,
      auth: { apiKey: { name: "MODEL_API_KEY", resolve: async () => ({ auth: { apiKey } }) } },
      api: openAICompletionsApi(),
      models: [
        {
          id: modelId,
          name: modelId,
          provider,
          api: "openai-completions",
          baseUrl: settings.MODEL_URL ?? "",
          reasoning: false,
          input: ["text"],
          cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
          contextWindow: 128_000,
          maxTokens: 16_000,
        },
      ],
    }),
  );
  return models;
}
