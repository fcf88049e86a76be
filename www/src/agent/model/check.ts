/** The form's test: one short request, and the cause if it fails. A browser hides why a request did not get through. */
import type { AgentSettings } from "../../storage/formats.ts";
import { listServedModels, OWN_SERVER } from "./own-server.ts";
import { explainModelError, UNREACHABLE } from "./problems.ts";
import { modelsFor } from "./providers.ts";

const PROBE_LIMIT_MS = 10_000;
/** The least that every provider takes. */
const ANSWER_TOKENS = 16;

/** Gives the problem, or undefined if the model answers. */
export async function checkModel(chosen: AgentSettings, key: string): Promise<string | undefined> {
  const models = await modelsFor(chosen, key);
  const model = models.getModel(chosen.provider, chosen.model);
  if (!model) return "Choose a model first.";
  const messages = [{ role: "user", content: "Say OK.", timestamp: Date.now() } as const];
  const { stopReason, errorMessage = "" } = await models.completeSimple(
    model,
    { messages },
    { maxTokens: ANSWER_TOKENS },
  );
  if (stopReason !== "error") return undefined;
  if (UNREACHABLE.test(errorMessage)) return explainBlocked(new URL(model.baseUrl));
  if (chosen.provider === OWN_SERVER) {
    const ids = (await listServedModels(chosen.baseUrl, key).catch(() => [])).map(({ id }) => id);
    if (ids.length > 0 && !ids.includes(chosen.model)) {
      return `The server has no model named “${chosen.model}”. It has: ${ids.slice(0, 20).join(", ")}.`;
    }
  }
  return explainModelError(errorMessage);
}

async function explainBlocked(url: URL): Promise<string> {
  // Such a request needs no permission from the server, so it succeeds whenever anything answers.
  const probe = fetch(url, { mode: "no-cors", signal: AbortSignal.timeout(PROBE_LIMIT_MS) });
  if (await probe.then(Boolean, () => false)) {
    return `The server answers, but does not let pages call it (CORS). Have it allow the origin ${location.origin}.`;
  }
  const isLoopback = ["localhost", "127.0.0.1", "[::1]"].includes(url.hostname);
  if (location.protocol === "https:" && url.protocol === "http:" && !isLoopback) {
    return "A page on HTTPS may not call a server on plain HTTP (mixed content). Give the server an HTTPS address.";
  }
  const here = isLoopback ? " This address means the device that you are holding, and not the host." : "";
  return `Nothing answers at ${url.origin}. Check the address, and that the server runs.${here}`;
}
