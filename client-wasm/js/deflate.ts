/** Raw deflate for the link. The runtime's own streams are asynchronous, and the core cannot wait. Neither function throws. */
import { deflateSync, inflateSync } from "fflate/browser";

/** Every inflation writes here, and the core copies the result out at once. */
let inflated = new Uint8Array(0);

/** Gives `undefined` if memory has run out. */
export function deflate(data: Uint8Array, level: number): Uint8Array | undefined {
  try {
    return deflateSync(data, { level: level as 1 | 6 });
  } catch {
    return undefined;
  }
}

/** Gives `undefined` if `data` is corrupt, or inflates to more than `maxBytes`. */
export function inflate(data: Uint8Array, maxBytes: number): Uint8Array | undefined {
  try {
    // The library drops what does not fit, so one more byte of room is what shows an excess.
    if (inflated.length <= maxBytes) inflated = new Uint8Array(maxBytes + 1);
    const result = inflateSync(data, { out: inflated });
    return result.length <= maxBytes ? result : undefined;
  } catch {
    return undefined;
  }
}
