// The delaying proxy on a thread of its own, so that the client's work does not add to the link's delay.
import { once } from "node:events";
import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";
import { startProxy } from "../../support/proxy.mjs";

export async function startLink(targetPort) {
  const worker = new Worker(import.meta.filename, { workerData: targetPort });
  const [port] = await once(worker, "message");
  return {
    port,
    async shape(roundTripMs, megabits = Infinity) {
      worker.postMessage({ delayMs: roundTripMs / 2, bytesPerSecond: megabits * 125_000 });
      await once(worker, "message");
    },
    stop: () => worker.terminate(),
  };
}

if (!isMainThread) {
  const proxy = await startProxy(workerData);
  parentPort.on("message", (shape) => parentPort.postMessage(proxy.shape(shape)));
  parentPort.postMessage(proxy.port);
}
