/** Opens a folder's conversation where it is stored: on the host, or else in this browser. */
import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
import type { Storage } from "@earendil-works/pi-durable";
import { type Connection, RemoteExecutionEnv } from "pi-env-web";
import { type HostStorageOptions, openHostStorage } from "pi-env-web/durable";
import { HANDOVER_MS } from "../storage/locks.ts";
import { codeOf } from "../workspace/errors.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { lockBrowserStorage, openBrowserStorage } from "./browser-storage.ts";
import { UNATTENDED_ENV } from "./extensions/commands.ts";

/** An open conversation. */
export interface Access {
  place: "host" | "browser";
  /** Only the owner runs the agent. Any other page is a viewer. */
  isOwner: boolean;
  /** What an owner passes to get the conversation back after a lost session or a reload. */
  generation?: number;
  hasOwner(): boolean;
  /** The agent's tools must use this one, since a take-over ends its session. */
  connection: Connection;
  env: RemoteExecutionEnv;
  /** For a viewer, the newest state each time. */
  open(): Promise<Storage>;
  ended: Promise<Error>;
}

/** The daemon has no host tools, or the token does not allow them. */
const HOST_CANNOT_STORE = ["not_supported", "EACCES"];

/** Aborting `signal` lets go of the conversation. */
export async function openOnHost(
  workspace: Workspace,
  options: HostStorageOptions,
  signal: AbortSignal,
): Promise<Access | undefined> {
  const connection = workspace.session.dial();
  signal.addEventListener("abort", () => void connection.close());
  try {
    const storage = await openHostStorage(connection, options);
    return {
      place: "host",
      isOwner: storage.generation !== undefined,
      generation: storage.generation,
      hasOwner: () => storage.hasOwner,
      ...toolsOn(connection, workspace),
      open: () => storage.open(context),
      ended: storage.ended,
    };
  } catch (error) {
    void connection.close();
    if (HOST_CANNOT_STORE.includes(codeOf(error) ?? "")) return undefined;
    throw error;
  }
}

/** Waits while another tab has the conversation, and calls `onWait` if that takes more than a reload does. */
export async function openInBrowser(workspace: Workspace, onWait: () => void, signal: AbortSignal): Promise<Access> {
  const timer = setTimeout(onWait, HANDOVER_MS);
  const release = await lockBrowserStorage(workspace).finally(() => clearTimeout(timer));
  if (signal.aborted) release();
  signal.throwIfAborted();
  signal.addEventListener("abort", release);
  return {
    place: "browser",
    isOwner: true,
    hasOwner: () => true,
    ...toolsOn(workspace.session.connection, workspace),
    open: () => openBrowserStorage(workspace),
    ended: new Promise(() => {}),
  };
}

function toolsOn(connection: Connection, { env }: Workspace) {
  return {
    connection,
    env: new RemoteExecutionEnv({ connection, id: env.id, cwd: env.cwd, shellEnv: UNATTENDED_ENV }),
  };
}
