import { setTimeout as sleep } from "node:timers/promises";

/** Polls `condition` until it gives something truthy, and returns that. `what` (text or function) names a failure. */
export async function waitFor(condition, what = String(condition), { timeoutMs = 60_000, intervalMs = 20 } = {}) {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    const value = await condition();
    if (value) return value;
    if (performance.now() > deadline) {
      throw new Error(`waited ${timeoutMs} ms for ${typeof what === "function" ? what() : what}`);
    }
    await sleep(intervalMs);
  }
}
