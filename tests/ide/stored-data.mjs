// What a browser holds after some work, with this run's paths, ports and token swapped for placeholders.
// `node tests/ide/stored-data.mjs FILE` records it. Do that for a new version of the format, and keep the old files.
import { utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { startScriptedModel } from "../support/scripted-model.mjs";
import { startStage } from "./ide.mjs";

export const API_KEY = "stored-key";

/** The host's side and the model's, the same each time. */
export async function setScene(stage) {
  const root = stage.folder({ "src/notes.txt": "\ufeffsaved\r\n", "src/other.txt": "other" });
  // A draft names the version of the file that it was typed over.
  utimesSync(join(root, "src/notes.txt"), 1e9, 1e9);
  const script = [
    { text: "An old answer.", toolCalls: [{ name: "bash", arguments: { command: "touch allowed" } }] },
    { text: "A new answer." },
  ];
  const model = await startScriptedModel(script, { apiKey: API_KEY });
  const { proxy, token } = stage.chain;
  return {
    root,
    model,
    placeholders: { "{model}": model.url, "{origin}": proxy.httpUrl, "{root}": root, "{token}": token },
  };
}

async function record(file) {
  const stage = await startStage();
  const { root, model, placeholders } = await setScene(stage);
  try {
    const ide = await stage.open({ after() {} }, root);
    await ide.openFile("other.txt");
    await ide.openFile("notes.txt");
    await ide.type("unsaved");
    await ide.command("Dark theme");
    await ide.setModel(model, { key: API_KEY });
    await ide.ask("An old question.");
    await ide.button("Allow").waitFor();
    await ide.page.getByLabel("Message to the agent").fill("Half a message");

    const [stored] = (await ide.page.context().storageState({ indexedDB: true })).origins;
    let text = JSON.stringify(
      { ...stored, sessionStorage: await ide.page.evaluate(() => ({ ...sessionStorage })) },
      null,
      1,
    );
    for (const [placeholder, value] of Object.entries(placeholders)) text = text.replaceAll(value, placeholder);
    writeFileSync(file, `${text}\n`);
  } finally {
    await model.close();
    await stage.stop();
  }
}

if (process.argv[1] === fileURLToPath(import.meta.url)) await record(process.argv[2]);
