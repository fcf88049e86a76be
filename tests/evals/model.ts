/** The model that `PI_PROVIDER` and `PI_MODEL` name: one of pi-ai's, one on the server at `PI_BASE_URL`, or a script on its `faux` provider. */
import type { Api, AssistantMessage, Message, Model } from "@earendil-works/pi-ai";
import { createModels, type Models } from "@earendil-works/pi-ai/models";
import {
  type FauxResponseFactory,
  fauxAssistantMessage,
  fauxProvider,
  fauxToolCall,
} from "@earendil-works/pi-ai/providers/faux";
import { guarded } from "../../www/src/agent/model/guard.ts";
import { listServedModels, OWN_SERVER, ownServer } from "../../www/src/agent/model/own-server.ts";
import type { Case } from "./case.ts";
import { Refusal } from "./refusal.ts";

export interface ChosenModel {
  models: Models;
  model: Model<Api>;
  scripted: boolean;
}

/** Gives the reply to a case's prompt after `turn` earlier replies. */
export type Script = (subject: Case, turn: number) => AssistantMessage;

export const SCRIPTS = {
  solves({ solution }, turn) {
    const call = solution.calls[turn];
    if (!call) return fauxAssistantMessage(solution.answer ?? "Done.");
    return fauxAssistantMessage(fauxToolCall(call.name, call.arguments), { stopReason: "toolUse" });
  },
  idles: () => fauxAssistantMessage("Done."),
  errs: () => fauxAssistantMessage("", { stopReason: "error", errorMessage: "the script refuses" }),
} satisfies Record<string, Script>;

export async function chooseModel(provider: string | undefined, id: string | undefined, cases: Case[]) {
  if (!provider || !id) {
    throw new Refusal("set PI_PROVIDER and PI_MODEL to a model of pi-ai, or to faux and solves to check the runner");
  }
  if (provider === "faux") {
    const script = new Map<string, Script>(Object.entries(SCRIPTS)).get(id);
    if (script) return scriptedModel(id, script, cases);
    throw new Refusal(`faux has no model "${id}"; set PI_MODEL to one of ${Object.keys(SCRIPTS).join(", ")}`);
  }

  if (provider === OWN_SERVER) return servedModel(process.env.PI_BASE_URL, id);

  const models = (await import("@earendil-works/pi-ai/providers/all")).builtinModels();
  const ids = (list: readonly { id: string }[]) => list.map((each) => each.id).join(", ");
  if (!models.getProvider(provider)) {
    throw new Refusal(`pi-ai has no provider "${provider}"; set PI_PROVIDER to one of ${ids(models.getProviders())}`);
  }
  const model = models.getModel(provider, id);
  if (!model) {
    throw new Refusal(`${provider} has no model "${id}"; set PI_MODEL to one of ${ids(models.getModels(provider))}`);
  }
  if (!(await models.getAuth(model))) {
    throw new Refusal(`${provider} has no key; set the variable that pi-ai reads for it, such as OPENAI_API_KEY`);
  }
  return { models, model, scripted: false } satisfies ChosenModel;
}

/** As the IDE would use it, so that a model with a small context has room to answer. */
async function servedModel(baseUrl: string | undefined, id: string): Promise<ChosenModel> {
  if (!baseUrl) throw new Refusal("set PI_BASE_URL to the server's address, such as http://127.0.0.1:8080/v1");
  const key = process.env.PI_API_KEY ?? "";
  const served = await listServedModels(baseUrl, key).catch((error: Error) => {
    throw new Refusal(`cannot list the models at ${baseUrl} (${error.message}); check PI_BASE_URL and PI_API_KEY`);
  });
  const { contextTokens = 128_000 } = served.find((model) => model.id === id) ?? {};
  const models = createModels();
  models.setProvider(guarded(ownServer({ baseUrl, model: id, contextTokens }, key || "none"), {}));
  const model = models.getModel(OWN_SERVER, id);
  if (!model || !served.some((each) => each.id === id)) {
    throw new Refusal(
      `${baseUrl} has no model "${id}"; set PI_MODEL to one of ${served.map((each) => each.id).join(", ")}`,
    );
  }
  return { models, model, scripted: false };
}

export function scriptedModel(id: string, script: Script, cases: Case[]): ChosenModel {
  const faux = fauxProvider({ provider: "faux", models: [{ id }] });
  const reply: FauxResponseFactory = ({ messages }) => {
    faux.appendResponses([reply]);
    const subject = cases.find(({ prompt }) => messages.some((message) => isPrompt(message, prompt)));
    if (!subject) throw new Error("no case has this prompt");
    return script(subject, messages.filter((message) => message.role === "assistant").length);
  };
  faux.setResponses([reply]);
  const models = createModels();
  models.setProvider(faux.provider);
  return { models, model: faux.getModel(), scripted: true };
}

function isPrompt({ role, content }: Message, prompt: string): boolean {
  if (role !== "user") return false;
  return typeof content === "string"
    ? content === prompt
    : content.some((part) => "text" in part && part.text === prompt);
}
