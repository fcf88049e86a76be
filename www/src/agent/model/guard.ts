/** Stands between the harness and a provider: it sizes each request, ends one that hangs, and corrects odd endings. */
import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { Provider } from "@earendil-works/pi-ai/models";
import { createAssistantMessageEventStream } from "@earendil-works/pi-ai/utils/event-stream";
import { fitRequest } from "./context-size.ts";

/** A model that reasons, or a server without a graphics card, can be silent for minutes. */
export const DEFAULT_SILENCE_SECONDS = 300;

// Pi decides by these words to try again: "timed out" and "returned an empty response".
const EMPTY = "The model returned an empty response.";
const silent = (seconds: number) => `The model timed out: it sent nothing for ${seconds} seconds.`;

interface Options {
  silenceSeconds?: number;
  fetch?: typeof fetch;
}

export function guarded(provider: Provider, { silenceSeconds = DEFAULT_SILENCE_SECONDS, fetch }: Options): Provider {
  const streamSimple: Provider["streamSimple"] = (givenModel, context, options) => {
    // Pi limits the length of a summary, and of nothing else.
    const isSummary = options?.maxTokens !== undefined && options.cacheRetention === "none";
    const request = { model: givenModel, messages: [...context.messages], maxTokens: options?.maxTokens };
    const { model, messages, maxTokens } = fitRequest(request, isSummary);
    const silence = new AbortController();
    const signal = AbortSignal.any([silence.signal, ...(options?.signal ? [options.signal] : [])]);
    // The harness retries where the user can see it, so the provider's client must not.
    const fitted = { ...options, maxTokens, signal, fetch, maxRetries: 0 };
    const events = provider.streamSimple(model, { ...context, messages }, fitted);
    const passed = createAssistantMessageEventStream();

    async function pass(): Promise<void> {
      const startTimer = () => setTimeout(() => silence.abort(), silenceSeconds * 1000);
      let timer = startTimer();
      for await (const event of events) {
        clearTimeout(timer);
        timer = startTimer();
        if (event.type !== "done" && event.type !== "error") passed.push(event);
      }
      clearTimeout(timer);
      const given = await events.result();
      const hasHung = silence.signal.aborted && !options?.signal?.aborted;
      const message = hasHung ? failed(given, silent(silenceSeconds)) : corrected(given, isSummary);
      const reason = message.stopReason;
      if (reason === "error" || reason === "aborted") passed.push({ type: "error", reason, error: message });
      else passed.end(message);
    }
    void pass();
    return passed;
  };
  return { ...provider, streamSimple };
}

function corrected(message: AssistantMessage, isSummary: boolean): AssistantMessage {
  const { stopReason, content } = message;
  const hasCalls = content.some((block) => block.type === "toolCall");
  const hasText = content.some((block) => block.type === "text" && block.text.trim() !== "");
  // Some servers say `stop` after a tool call, which Pi would then never run.
  if (stopReason === "stop" && hasCalls) return { ...message, stopReason: "toolUse" };
  if ((stopReason === "stop" || stopReason === "toolUse") && !hasCalls && !hasText) return failed(message, EMPTY);
  // Pi refuses a summary that was cut off, and then no later message would be answered either.
  if (stopReason === "length" && isSummary && hasText) return { ...message, stopReason: "stop" };
  return message;
}

function failed(message: AssistantMessage, errorMessage: string): AssistantMessage {
  return { ...message, stopReason: "error", errorMessage };
}
