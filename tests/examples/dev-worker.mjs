// npm run example:worker [-- --port N]: examples/worker under wrangler, with a relay for this machine.
import { randomBytes } from "node:crypto";
import { chmodSync, readFileSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { tempDir } from "../support/folders.mjs";
import { ROOT } from "../support/paths.mjs";
import { freePort, start } from "../support/processes.mjs";
import { startRelay } from "../support/relay.mjs";

const { values } = parseArgs({ options: { port: { type: "string", default: "8787" } } });
const { MODEL_URL, MODEL_ID, MODEL_CONTEXT, MODEL_API_KEY, INIT_CWD = process.cwd() } = process.env;
// The agents' commands inherit the relay's variables.
delete process.env.MODEL_API_KEY;

const relayPort = await freePort();
const relay = await startRelay({
  env: { HOME: homedir(), TMPDIR: tmpdir() },
  settings: { listen: `127.0.0.1:${relayPort}`, preview_url: `http://*.localhost:${relayPort}` },
});
const secrets = {
  API_KEY: randomBytes(24).toString("hex"),
  RELAY_URL: relay.url,
  RELAY_TOKEN: await relay.token({ allow: "read,write,exec,preview", ttl: "24h" }),
  MODEL_URL,
  MODEL_ID,
  MODEL_CONTEXT,
  MODEL_API_KEY,
};
// wrangler keeps its state beside its config, so it gets a copy in a folder that goes when this command ends.
const state = tempDir("worker");
chmodSync(state, 0o700);
const example = join(ROOT, "examples/worker");
const config = JSON.parse(readFileSync(join(example, "wrangler.json"), "utf8"));
const here = { main: join(example, config.main), vars: { ...config.vars, TARGET: "local", CWD: INIT_CWD } };
writeFileSync(join(state, "wrangler.json"), JSON.stringify({ ...config, ...here }));
const lines = Object.entries(secrets).flatMap(([name, value]) => (value ? `${name}='${value}'\n` : []));
writeFileSync(join(state, ".dev.vars"), lines.join(""), { mode: 0o600 });

const program = join(import.meta.dirname, "node_modules/wrangler/wrangler-dist/cli.js");
const flags = ["--local", "--ip", "127.0.0.1", "--port", values.port, "--inspector-port", "0"];
const wrangler = start(process.execPath, [program, "dev", ...flags], {
  cwd: state,
  env: {
    CLOUDFLARE_CF_FETCH_ENABLED: "false",
    NO_COLOR: "1",
    TMPDIR: state,
    WRANGLER_HIDE_BANNER: "true",
    WRANGLER_SEND_ERROR_REPORTS: "false",
    WRANGLER_SEND_METRICS: "false",
    // It would show the agents' storage to callers without the key.
    X_LOCAL_EXPLORER: "false",
    XDG_CONFIG_HOME: state,
  },
});
wrangler.child.stderr.pipe(process.stderr);
const [, url] = await wrangler.waitForOutput(/Ready on (http:\S+)\s/, "stdout", { timeoutMs: 600_000 });

console.log(`The worker is on ${url} until Ctrl-C. Try:

  curl -H 'Authorization: Bearer ${secrets.API_KEY}' ${url}/run -d '{"argv": ["ls"]}'

${MODEL_URL ? "Agents are at /agents/NAME" : "Agents have no model"}; see examples/worker/README.md.`);
wrangler.child.stdout.pipe(process.stdout);
process.exit((await wrangler.exited).code ?? 1);
