/** The agents' model. For a provider that pi-ai knows, use its factory in place of `createProvider`. */
import { openAICompletionsApi } from "@earendil-works/pi-ai/api/openai-completions.lazy";
import { createModels, createProvider, type Provider } from "@earendil-works/pi-ai/models";
import { createAssistantMessageEventStream } from "@earendil-works/pi-ai/utils/event-stream";
import type { Settings } from "./settings";

const contextOf = ({ MODEL_CONTEXT }: Settings) => Number(MODEL_CONTEXT) || 128_000;
/** A share of the context, which for a large one comes to Pi's defaults. */
const share = (settings: Settings, parts: number, most: number) =>
  Math.min(most, Math.floor(contextOf(settings) / parts));

export function modelOf({ MODEL_ID = "" }: Settings) {
  return { provider: "configured", modelId: MODEL_ID };
}

export function compactionOf(settings: Settings) {
  return {
    reserveTokens: share(settings, 4, 16_384),
    keepRecentTokens: share(settings, 8, 20_000),
    backgroundTokens: 0,
  };
}

export function modelsOf(settings: Settings) {
  const { provider, modelId } = modelOf(settings);
  // Local servers want no key, but the client insists on sending one.
  const apiKey = settings.MODEL_API_KEY || "none";
  const configured = createProvider({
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
        contextWindow: contextOf(settings),
        // Half of what a summary leaves free, so that an answer always fits.
        maxTokens: share(settings, 8, 16_000),
      },
    ],
  });
  const models = createModels();
  models.setProvider(forAnyContextSize(configured));
  return models;
}

/** pi-ai keeps 4,096 tokens of the context spare, and Pi refuses a summary that is cut off. A small model needs neither. */
function forAnyContextSize(provider: Provider): Provider {
  const streamSimple: Provider["streamSimple"] = (model, context, options) => {
    const events = provider.streamSimple({ ...model, contextWindow: 0 }, context, options);
    // Pi limits the length of a summary, and of nothing else.
    if (options?.maxTokens === undefined) return events;
    const summary = createAssistantMessageEventStream();
    void events
      .result()
      .then((message) => summary.end(message.stopReason === "length" ? { ...message, stopReason: "stop" } : message));
    return summary;
  };
  return { ...provider, streamSimple };
}
