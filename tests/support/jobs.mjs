// Jobs outlive the chain that started them, so tests have to end them.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { startChain } from "./chain.mjs";

/** `startChain`, whose `stop` first kills every job that still runs. */
export async function startJobChain(options) {
  const { getJob, listJobs } = await import("pi-env-web");
  const chain = await startChain(options);
  const { stop } = chain;
  chain.stop = async () => {
    const connection = chain.connect();
    for (const { name, state } of await listJobs(connection).catch(() => [])) {
      const job = state === "running" && (await getJob(connection, name).catch(() => undefined));
      if (job) await job.kill("SIGKILL").then(() => job.wait());
    }
    await stop();
  };
  return chain;
}

/** Follows a job. `text` and `chunks` grow as output comes, and `ended` is the promise of `follow`. */
export function follower(job, options) {
  const decoder = new TextDecoder();
  const seen = { text: "", chunks: [] };
  const onData = (bytes, info) => {
    seen.text += decoder.decode(bytes, { stream: true });
    seen.chunks.push({ ...info, length: bytes.length });
    return options?.onData?.(bytes, info);
  };
  seen.ended = job.follow({ ...options, onData });
  return seen;
}

/** Where the jobs of the account with this home are stored. */
export const jobStore = (home) => join(home, ".pi/mobile/tools/web/jobs/v1");

/** The folder of the job with this name. */
export function jobFolder(home, name) {
  const store = jobStore(home);
  const records = readdirSync(store, { recursive: true }).filter((path) => /^\w{32}\/\w{32}\/job\.json$/.test(path));
  const record = records.find((path) => JSON.parse(readFileSync(join(store, path), "utf8")).name === name);
  return join(store, record, "..");
}

/** The process that holds a running job, which is the parent of its program. */
export function holderOf(job) {
  return Number(readFileSync(`/proc/${job.pid}/status`, "utf8").match(/^PPid:\s+(\d+)/m)[1]);
}
