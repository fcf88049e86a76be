// Counts the round trips of each job inside workerd: in a plain request, or at /object in a Durable Object.
import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
import { connect, RemoteExecutionEnv } from "pi-env-web";
import { JOBS } from "./jobs.mjs";
import { lockStepLink } from "./lock-step.mjs";

async function countJobs(request) {
  const { cwd, ...options } = await request.json();
  const counts = [];
  for (const { run } of JOBS) {
    const { now, openSocket, count } = lockStepLink();
    performance.now = now;
    const connection = connect({ ...options, openSocket });
    const env = new RemoteExecutionEnv({ connection, id: "host", cwd });
    const first = await count(() => env.exists(".", context));
    counts.push({ firstTrips: first.trips, ...(await count(() => run(env))) });
    await connection.close();
  }
  return Response.json(counts);
}

export class Counter {
  fetch(request) {
    return countJobs(request);
  }
}

export default {
  fetch: (request, { COUNTERS }) =>
    request.url.endsWith("/object") ? COUNTERS.get(COUNTERS.newUniqueId()).fetch(request) : countJobs(request),
};
