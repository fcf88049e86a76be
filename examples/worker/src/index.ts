/** The worker's routes. See README.md. */
import type { RemoteExecutionEnv } from "pi-env-web";
import { openHost, readFile, runProgram } from "./host";
import { authenticate, HttpError, readJson } from "./http";
import type { Settings } from "./settings";

export { Agent } from "./agent";

export default {
  async fetch(request, settings, ctx) {
    try {
      await authenticate(request, settings.API_KEY);
      return await route(request, settings, ctx);
    } catch (error) {
      if (error instanceof HttpError) return error.toResponse();
      throw error;
    }
  },
} satisfies ExportedHandler<Settings>;

async function route(request: Request, settings: Settings, ctx: ExecutionContext): Promise<Response> {
  const { pathname, searchParams } = new URL(request.url);

  /** A socket belongs to the request that opened it, so each has its own. Only a Durable Object can keep one. */
  const onHost = (use: (env: RemoteExecutionEnv) => Promise<Response>) => {
    const host = openHost(settings);
    const response = use(host.env);
    // Also if the caller hangs up first.
    ctx.waitUntil(response.then(host.close, host.close));
    return response;
  };

  if (request.method === "GET" && pathname === "/file") {
    const path = searchParams.get("path");
    if (!path) throw new HttpError(400, "invalid", "name a file, as in /file?path=README.md");
    return onHost((env) => readFile(env, path));
  }
  if (request.method === "POST" && pathname === "/run") {
    const { argv } = await readJson(request);
    if (!Array.isArray(argv) || argv.length === 0 || argv.some((word) => typeof word !== "string")) {
      throw new HttpError(400, "invalid", 'send a program and its arguments, as in {"argv": ["ls", "-l"]}');
    }
    return onHost((env) => runProgram(env, argv));
  }
  const name = /^\/agents\/([\w-]{1,64})$/.exec(pathname)?.[1];
  if (name) return routeAgent(request, settings, name);
  throw new HttpError(404, "no_route", "the routes are GET /file, POST /run and /agents/NAME");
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
