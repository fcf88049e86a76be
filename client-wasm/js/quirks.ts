/** Where the sockets of workerd and of Node differ from those of a browser. */
import { type Failure, RemoteError } from "./errors.js";
import type { SocketLike } from "./options.js";

export const FOREIGN_REQUEST: Failure = {
  code: "needs_durable_object",
  message:
    "in a worker, a connection serves only the request that first uses it; " +
    "call `connect` in each request, or keep the connection in a Durable Object",
  lost: true,
};

/** What only workerd or only Node has. */
interface Extensions {
  WebSocketPair?: new () => [SocketLike];
  process?: { getBuiltinModule?(name: string): { channel(name: string): Diagnostics } | undefined };
}

type Diagnostics = Record<
  "subscribe" | "unsubscribe",
  (listener: (sent: { request?: { path?: string }; socket?: { unref?(): void } }) => void) => void
>;

/**
 * workerd does not say which request is running, but its sockets throw when another request looks at them. All the
 * requests of one Durable Object count as one. Returns a function that tells whether another request is running.
 */
export function markRequest(): () => boolean {
  const { WebSocketPair } = globalThis as Extensions;
  let mark: SocketLike | undefined;
  try {
    mark = WebSocketPair && new WebSocketPair()[0];
  } catch {
    throw new RemoteError(FOREIGN_REQUEST);
  }
  return () => {
    try {
      void mark?.readyState;
      return false;
    } catch {
      return true;
    }
  };
}

/**
 * A closing WebSocket keeps Node running until the peer answers, which on a dead link is never. So our sockets hold
 * nothing up: while one is in use, the core's timer does. Returns a function that stops looking for them.
 */
export function unrefInNode(route: string): () => void {
  const { process } = globalThis as Extensions;
  const requests = process?.getBuiltinModule?.("node:diagnostics_channel")?.channel("undici:client:sendHeaders");
  const unref: Parameters<Diagnostics["subscribe"]>[0] = ({ request, socket }) => {
    if (request?.path?.includes(route)) socket?.unref?.();
  };
  requests?.subscribe(unref);
  return () => requests?.unsubscribe(unref);
}
