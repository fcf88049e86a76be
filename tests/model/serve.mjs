// npm run model: serves the tests' small model until Ctrl-C, for trying the IDE or the evals with it.
import { startLlama } from "./llama.mjs";

const server = await startLlama();
console.log(`PI_PROVIDER=openai-compatible PI_BASE_URL=${server.url} PI_MODEL=${server.model}`);
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => server.kill().then(() => process.exit()));
setInterval(() => {}, 60_000);
