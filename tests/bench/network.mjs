// How soon each end acts on a dead link. With PI_ENV_LONG=1 also the long trials of a session, which take minutes.
import { cutDuringWork, outlastOutage } from "../network/ordeals.mjs";
import { startClient, startCommand, startTerminal } from "../network/support.mjs";
import { context, descendants, getOrThrow, isAlive, startChain, waitFor } from "../support/index.mjs";

const CUTS = 1000;
const TRANSFER_BYTES = 64 << 20;
const OUTAGE_SECONDS = 120;
const REPLACEMENT_SECONDS = 10;
const CLEAN_UP_SECONDS = 5;

async function withClient(settings, work) {
  const chain = await startChain({ relay: { settings } });
  const cleanUps = [];
  try {
    return await work(await startClient({ after: (cleanUp) => cleanUps.push(cleanUp) }, chain), chain);
  } finally {
    for (const cleanUp of [...cleanUps, chain.stop]) await cleanUp();
  }
}

async function secondsOf(work) {
  const began = performance.now();
  await work();
  return (performance.now() - began) / 1000;
}

async function secondsToReplace({ env, proxy }) {
  getOrThrow(await env.exists(".", context));
  proxy.silence({ newSockets: false });
  return secondsOf(async () => getOrThrow(await env.exists(".", context)));
}

async function secondsToCleanUp(client, chain) {
  const programs = [await startCommand(client, "sleep 600"), await startTerminal(client, "sleep 600", { keep: "a" })];
  const pids = [
    ...descendants(chain.relay.pid),
    ...[await client.connection.info(), ...programs].map(({ pid }) => pid),
  ];
  client.proxy.refuse();
  return secondsOf(() => waitFor(() => !pids.some(isAlive), "the session's processes to end"));
}

export default async function (report) {
  const within = (job, value, limit) => report({ job, value, unit: "s", target: `≤ ${limit}`, met: value <= limit });
  within("A call on a socket that has gone silent", await withClient({}, secondsToReplace), REPLACEMENT_SECONDS);
  const cleanUp = await withClient({ grace: "2s", keep_login: 0 }, secondsToCleanUp);
  within('From a lost link to no process left, with grace = "2s"', cleanUp, CLEAN_UP_SECONDS);
  if (!process.env.PI_ENV_LONG) return;

  // Both throw at the first byte that is lost or repeated.
  const [{ resumes }] = await Promise.all([
    withClient({}, (client) => cutDuringWork(client, { cuts: CUTS, silences: 5, transferBytes: TRANSFER_BYTES })),
    withClient({}, (client) =>
      outlastOutage(client, { outageMs: OUTAGE_SECONDS * 1000, transferBytes: TRANSFER_BYTES, lines: 5e6 }),
    ),
  ]);
  const exact = { target: "nothing lost or repeated", met: true };
  report({ job: `${CUTS} cuts during mixed work`, value: resumes, unit: "resumes", ...exact });
  report({ job: "An outage with buffers full both ways", value: OUTAGE_SECONDS, unit: "s", ...exact });
}
