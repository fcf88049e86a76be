/** The worker's routes. See README.md. */
import { exposePort, RemoteError } from "pi-env-web";
import { type Host, openHost, readFile, runProgram, toHttpError } from "./host";
import { authenticate, HttpError, readJson } from "./http";
import * as jobs from "./jobs";
import type { Settings } from "./settings";

export { Agent } from "./agent";

/** Gives a route a connection to the host for as long as its response takes. */
type OnHost = (use: UseHost) => Promise<Response>;
type UseHost = (host: Host) => Promise<Response | jobs.StreamedResponse>;

export default {
  async fetch(request, settings, ctx) {
    try {
      await authenticate(request, settings.API_KEY);
      return await route(request, settings, (use) => withHost(request, settings, ctx, use));
    } catch (error) {
      if (error instanceof RemoteError) return toHttpError(error).toResponse();
      if (error instanceof HttpError) return error.toResponse();
      throw error;
    }
  },
} satisfies ExportedHandler<Settings>;

/**
 * A socket belongs to the request that opened it, so each has its own. Only a Durable Object can keep one.
 *
 * Cloudflare gives `waitUntil` 30 s after the response or a hang-up, so it only has to cover the goodbye to the relay.
 */
async function withHost(request: Request, settings: Settings, ctx: ExecutionContext, use: UseHost): Promise<Response> {
  const host = openHost(settings);
  const finished = Promise.withResolvers<unknown>();
  // Closing ends a program of `/run`, and leaves jobs alone.
  const hungUp = new Promise((resolve) => request.signal.addEventListener("abort", resolve));
  ctx.waitUntil(Promise.race([finished.promise, hungUp]).then(host.close));
  let streamed: Promise<void> | undefined;
  try {
    const answer = await use(host);
    if (answer instanceof Response) return answer;
    streamed = answer.streamed;
    return answer.response;
  } finally {
    finished.resolve(streamed);
  }
}

async function route(request: Request, settings: Settings, onHost: OnHost): Promise<Response> {
  const { pathname, searchParams } = new URL(request.url);
  if (request.method === "GET" && pathname === "/file") {
    const path = searchParams.get("path");
    if (!path) throw new HttpError(400, "invalid", "name a file, as in /file?path=README.md");
    return onHost(({ env }) => readFile(env, path));
  }
  if (request.method === "POST" && pathname === "/run") {
    const argv = argvOf(await readJson(request));
    return onHost(({ env }) => runProgram(env, argv));
  }
  if (request.method === "POST" && pathname === "/previews") {
    const { port, ttl } = await readJson(request);
    if (typeof port !== "number" || (ttl !== undefined && typeof ttl !== "number")) {
      throw new HttpError(400, "invalid", 'send {"port": 5173}, and perhaps a "ttl" in seconds');
    }
    // The relay serves the link by itself, so it goes on working after this connection has closed.
    return onHost(async ({ connection }) => Response.json(await exposePort(connection, { port, ttl })));
  }
  const [, job, output] = /^\/jobs\/([\w-]{1,64})(\/output)?$/.exec(pathname) ?? [];
  if (job && output) return routeOutput(request, job, onHost);
  if (job) return routeJob(request, settings, job, onHost);
  const agent = /^\/agents\/([\w-]{1,64})$/.exec(pathname)?.[1];
  if (agent) return routeAgent(request, settings, agent);
  throw new HttpError(404, "no_route", "the routes are /file, /run, /previews, /jobs/NAME and /agents/NAME");
}

function argvOf({ argv }: Record<string, unknown>): string[] {
  if (!Array.isArray(argv) || argv.length === 0 || argv.some((word) => typeof word !== "string")) {
    throw new HttpError(400, "invalid", 'send a program and its arguments, as in {"argv": ["ls", "-l"]}');
  }
  return argv;
}

async function routeJob(request: Request, { CWD }: Settings, name: string, onHost: OnHost): Promise<Response> {
  if (request.method === "POST") {
    const body = await readJson(request);
    const [argv, { timeout }] = [argvOf(body), body];
    if (timeout !== undefined && !(typeof timeout === "number" && timeout > 0)) {
      throw new HttpError(400, "invalid", '"timeout" must be a number of seconds above 0');
    }
    return onHost(({ connection }) => jobs.start(connection, { name, cwd: CWD, argv, timeout }));
  }
  if (request.method === "GET") return onHost(({ connection }) => jobs.describe(connection, name));
  if (request.method === "DELETE") {
    const removes = new URL(request.url).searchParams.has("remove");
    return onHost(({ connection }) => jobs.stop(connection, name, removes));
  }
  throw new HttpError(405, "no_route", "a job takes GET, POST and DELETE");
}

async function routeOutput(request: Request, name: string, onHost: OnHost): Promise<Response> {
  if (request.method !== "GET") throw new HttpError(405, "no_route", "a job's output takes GET");
  const from = new URL(request.url).searchParams.get("from") ?? "0";
  if (!/^\d{1,15}$/.test(from)) throw new HttpError(400, "invalid", "`from` must be a count of bytes, as in ?from=0");
  return onHost(({ connection }) => jobs.follow(connection, name, Number(from)));
}

async function routeAgent(request: Request, settings: Settings, name: string): Promise<Response> {
  const agent = settings.AGENTS.getByName(name);
  if (request.method === "POST") {
    if (!settings.MODEL_URL || !settings.MODEL_ID) {
      throw new HttpError(503, "not_configured", "set MODEL_URL, MODEL_ID and MODEL_API_KEY to give agents a model");
    }
    const { prompt, requestId } = await readJson(request);
    if (typeof prompt !== "string" || prompt === "" || (requestId !== undefined && typeof requestId !== "string")) {
      throw new HttpError(400, "invalid", 'send {"prompt": "..."}, and perhaps a string "requestId"');
    }
    await agent.submit(prompt, requestId);
  } else if (request.method === "DELETE") {
    await agent.stop();
  } else if (request.method !== "GET") {
    throw new HttpError(405, "no_route", "an agent takes GET, POST and DELETE");
  }
  return Response.json(await agent.status(), { status: request.method === "POST" ? 202 : 200 });
}
