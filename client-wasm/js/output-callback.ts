/** Calling a user's output callback, which may push back with a promise and may throw. */
import type { Channel } from "./channel.js";
import { messageOf, RemoteError } from "./errors.js";

/** Guards the callbacks of one call. */
export class OutputCallback {
  /** Set once a callback has thrown or rejected. It aborts the call, and outranks the call's own error. */
  thrown: RemoteError | undefined;
  readonly #channel: Channel;

  constructor(channel: Channel) {
    this.#channel = channel;
  }

  /** Holds back the output of the call `id` until a promise that `callback` returns has settled. */
  run(id: number, callback: () => unknown): void {
    const fail = (cause: unknown): void => {
      const message = `an output callback threw: ${messageOf(cause)}`;
      this.thrown ??= new RemoteError({ code: "callback_error", message }, { cause });
      this.#channel.abort(id, true);
    };
    try {
      const busy = callback() as PromiseLike<unknown> | undefined;
      if (typeof busy?.then !== "function") return;
      this.#channel.hold(id, true);
      busy.then(() => this.#channel.hold(id, false), fail);
    } catch (error) {
      fail(error);
    }
  }
}
