/** Programs that outlive the request, the worker and the relay. The host keeps them, so the worker stores nothing. */
import { type Connection, getJob, type Job, listJobs, startJob } from "pi-env-web";
import { HttpError } from "./http";

/** `startJob` and `stop` would retry for as long as the relay is down, and the caller should hear of that. */
const PATIENCE_MS = 20_000;

export interface JobRequest {
  name: string;
  cwd: string;
  argv: string[];
  timeout: number | undefined;
}

/** A response whose body still needs the connection until `streamed` resolves. */
export interface StreamedResponse {
  response: Response;
  streamed: Promise<void>;
}

/** A repeated request gets the same job, so a caller can retry. */
export async function start(connection: Connection, request: JobRequest): Promise<Response> {
  const job = await withPatience((signal) => startJob(connection, { ...request, signal }));
  // No route writes to a job, so a program that reads its input must not wait for any.
  await job.closeStdin();
  return Response.json({ name: job.name, pid: job.pid }, { status: job.created ? 201 : 200 });
}

export async function describe(connection: Connection, name: string): Promise<Response> {
  const info = (await listJobs(connection, { prefix: name })).find((job) => job.name === name);
  if (!info) throw missing(name);
  return Response.json(info);
}

/** Streams the output from the byte offset `from`. The response begins with the first byte, or with the job's end. */
export async function follow(connection: Connection, name: string, from: number): Promise<StreamedResponse> {
  const job = await find(connection, name);
  const { readable, writable } = new IdentityTransformStream();
  const writer = writable.getWriter();
  const firstOffset = Promise.withResolvers<number>();
  const gap = new AbortController();
  let nextOffset: number | undefined;

  const following = job.follow({
    from,
    signal: gap.signal,
    onData(bytes, { offset }) {
      firstOffset.resolve(offset);
      // Bytes alone cannot show a gap. So the response ends here, and the next one starts at a later offset.
      if (nextOffset !== undefined && offset !== nextOffset) return gap.abort();
      nextOffset = offset + bytes.length;
      // A slow caller holds back only its own response.
      return writer.write(bytes);
    },
  });
  const streamed = following
    .then(() => writer.close())
    .catch((error: unknown) => (gap.signal.aborted ? writer.close() : writer.abort(error)))
    // The caller has hung up, so there is nobody to tell.
    .catch(() => {});

  const offset = await Promise.race([firstOffset.promise, following.then(() => from)]);
  const headers = {
    "content-type": "application/octet-stream",
    "x-content-type-options": "nosniff",
    "job-offset": String(offset),
  };
  return { response: new Response(readable, { headers }), streamed };
}

export async function stop(connection: Connection, name: string, removes: boolean): Promise<Response> {
  const job = await find(connection, name);
  const end = await withPatience((signal) => job.stop(signal));
  if (removes) await job.remove();
  return Response.json(end);
}

async function find(connection: Connection, name: string): Promise<Job> {
  const job = await getJob(connection, name);
  if (!job) throw missing(name);
  return job;
}

function missing(name: string): HttpError {
  return new HttpError(404, "not_found", `there is no job named ${name}; start it with POST /jobs/${name}`);
}

async function withPatience<T>(attempt: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  try {
    return await attempt(signal);
  } catch (error) {
    if (!signal.aborted) throw error;
    throw new HttpError(504, "timeout", `the host did not answer in ${PATIENCE_MS / 1000} s; send the request again`);
  }
}
