/** The last argument of a call. Pi Durable passes its own `Context` there, and other callers need none. */
import { BACKGROUND_CONTEXT, type Context, withAbortSignal } from "@earendil-works/chord/context";

/** Pi's `Context`, or only a signal that aborts the call. */
export type CallContext = Context | { signal?: AbortSignal | undefined };

/** A signal among the call's `options` counts too, since that is where other libraries take one. */
export function toContext(given: CallContext | undefined, options?: unknown): Context {
  const signal = signalIn(given) ?? signalIn(options);
  const context = given && !("signal" in given) ? (given as Context) : BACKGROUND_CONTEXT;
  return signal ? withAbortSignal(signal, context) : context;
}

const signalIn = (holder: unknown) => (holder as { signal?: AbortSignal } | null | undefined)?.signal;
