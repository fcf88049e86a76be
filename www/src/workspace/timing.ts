/** Keeps bursts of events from becoming bursts of calls. */

/**
 * Runs `job` one at a time: however many calls come during a run, one more follows, after `restMs`. A call resolves
 * once a run that began after it has ended. `job` must not reject.
 */
export function coalesce(job: () => Promise<void>, restMs = 0): () => Promise<void> {
  let free: Promise<unknown> = Promise.resolve();
  let next: Promise<void> | undefined;
  return () => {
    if (next) return next;
    next = free.then(() => {
      next = undefined;
      return job();
    });
    free = restMs > 0 ? next.then(() => new Promise((resolve) => setTimeout(resolve, restMs))) : next;
    return next;
  };
}

/** Runs `job` once `delayMs` have passed without a call. */
export function debounce(job: () => void, delayMs: number): () => void {
  let timer: number | undefined;
  return () => {
    clearTimeout(timer);
    timer = window.setTimeout(job, delayMs);
  };
}

/** Calls `job` for every item, `width` at a time. After a failure it starts no more, and rejects with that failure. */
export async function forEachInParallel<T>(
  items: Iterable<T>,
  width: number,
  job: (item: T) => Promise<unknown>,
): Promise<void> {
  // A generator closes for all workers when one of them leaves its loop.
  const queue = (function* () {
    yield* items;
  })();
  const work = async () => {
    for (const item of queue) await job(item);
  };
  await Promise.all(Array.from({ length: width }, work));
}
