/** The target's host key, in the relay's own file. These need the `trust` grant, and reject with a `RemoteError`. */
import { orThrow } from "./caller.js";
import { Channel } from "./channel.js";
import type { Connection } from "./connection.js";
import type { Arguments } from "./operations.js";
import type { HostKeyScan } from "./result-types.js";

/** Fetches the key, and trusts nothing. */
export function scanHostKey(connection: Connection): Promise<HostKeyScan> {
  return hostKeyRequest(connection, "scanHostKey", {});
}

/** Trusts the lines of a scan. A key that has changed must be forgotten first. */
export async function acceptHostKey(connection: Connection, lines: readonly string[]): Promise<void> {
  await hostKeyRequest(connection, "acceptHostKey", { lines });
}

export async function forgetHostKey(connection: Connection): Promise<void> {
  await hostKeyRequest(connection, "forgetHostKey", {});
}

/** Runs on a socket of its own, so the connection's session and state are not touched. */
async function hostKeyRequest<N extends `${"scan" | "accept" | "forget"}HostKey`>(
  connection: Connection,
  name: N,
  args: Arguments[N],
) {
  const channel = new Channel({ ...connection.channel().options, resume: undefined });
  const followClose = (): void => void (connection.state.status === "closed" && channel.close());
  const unsubscribe = connection.onStateChange(followClose);
  followClose();
  try {
    return await orThrow(channel.start(name, args).settled);
  } finally {
    unsubscribe();
    await channel.close();
  }
}
