import type { Agent } from "./agent";

/** The worker's bindings: those of wrangler.json, and its secrets. */
export interface Settings {
  AGENTS: DurableObjectNamespace<Agent>;
  /** What callers present. Whoever has it has a shell on the target. */
  API_KEY?: string;

  RELAY_URL: string;
  /** From `pi-env-relay token`. Callers never see it. */
  RELAY_TOKEN: string;
  TARGET: string;
  CWD: string;

  /** An OpenAI-compatible API, such as https://api.openai.com/v1. Only agents need it. */
  MODEL_URL?: string;
  MODEL_ID?: string;
  /** The size of its context in tokens, if that is not 128,000. */
  MODEL_CONTEXT?: string;
  MODEL_API_KEY?: string;
}
