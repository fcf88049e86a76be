// A real model behind llama.cpp's server. It is too small to code, but its streams, counts, limits and errors are real.
import { existsSync, mkdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { freePort, output, ROOT, start, waitFor } from "../support/index.mjs";

const NAME = "HuggingFaceTB/SmolLM2-135M-Instruct";
const FOLDER = join(ROOT, ".tools/models");
export const CONTEXT_TOKENS = 4096;

async function modelFile() {
  const file = join(FOLDER, `${NAME.replace("/", "--")}.gguf`);
  if (existsSync(file)) return file;
  mkdirSync(FOLDER, { recursive: true });
  const env = { HF_HOME: join(FOLDER, "downloads"), HF_HUB_DISABLE_TELEMETRY: "1" };
  await output(join(ROOT, ".tools/py/bin/python"), [join(import.meta.dirname, "convert.py"), NAME, `${file}.part`], {
    env,
  });
  renameSync(`${file}.part`, file);
  return file;
}

/** `kill()` and `serve()` end it and start it again, on the same port. */
export async function startLlama(port) {
  port ??= await freePort();
  const [file, model] = [await modelFile(), NAME.split("/")[1]];
  const args = [
    "-m",
    file,
    "--alias",
    model,
    "-c",
    CONTEXT_TOKENS,
    "--parallel",
    1,
    "--jinja",
    "--host",
    "127.0.0.1",
    "--port",
    port,
  ];
  let process;
  const server = {
    url: `http://127.0.0.1:${port}/v1`,
    model,
    async serve() {
      process = start("llama-server", args.map(String));
      const isReady = async () => (await fetch(`http://127.0.0.1:${port}/health`).catch(() => undefined))?.ok;
      await waitFor(isReady, () => `llama-server to be ready:\n${process.stderr}`);
      return server;
    },
    kill: () => process.stop("SIGKILL"),
  };
  return server.serve();
}
