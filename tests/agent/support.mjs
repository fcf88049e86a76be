import { startScriptedModel } from "../support/scripted-model.mjs";

/** A scripted model that stops with the test `t`. */
export async function scripted(t, script, options) {
  const model = await startScriptedModel(script, options);
  t.after(() => model.close());
  return model;
}

export const call = (name, args) => ({ toolCalls: [{ name, arguments: args }] });
export const bash = (command) => call("bash", { command });

/** A script that gives these turns to the requests in their order, so that a retry gets the next one. */
export function inOrder(...turns) {
  return () => turns.shift() ?? { status: 400, text: "the script has ended" };
}

/** Opens the IDE on a new folder with `files`, with its agent set to a model that follows `script`. */
export async function openAgent(stage, t, script, { files, approve = false, size, link, ...modelOptions } = {}) {
  const [root, model] = [stage.folder(files), await scripted(t, script, modelOptions)];
  const ide = await stage.open(t, root, { size, link });
  await ide.setModel(model, { approve, silenceSeconds: modelOptions.silenceSeconds });
  return { ide, root, model, log: () => ide.page.getByRole("log").innerText() };
}
