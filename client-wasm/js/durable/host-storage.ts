/** Pi Durable's JSONL storage on the host, which one client at a time owns. `docs/storage.md` describes it. */
import type { Context } from "@earendil-works/chord/context";
import type { Storage } from "@earendil-works/pi-durable";
import { JsonlStorage } from "@earendil-works/pi-durable/storage/jsonl";
import type { Connection } from "../connection.js";
import { type FileChange, mirroredFiles } from "./mirrored-files.js";

export interface HostStorageOptions {
  /** Any text of 1 to 8,192 bytes. It is never used as a path. */
  name: string;
  /** When to become the owner. A client that does not is a viewer. */
  claim: "always" | "ifFree" | "never";
  /** Also becomes the owner if nobody has since the claim that gave this generation. */
  generation?: number | undefined;
  /** Tells a viewer that the content or `hasOwner` has changed. */
  onChange?: (() => void) | undefined;
}

export interface HostStorage {
  /** `undefined` for a viewer. */
  readonly generation: number | undefined;
  /** Whether an owner's session is open. */
  readonly hasOwner: boolean;
  /** Resolves to the reason once it can no longer be used. For an owner, the connection is then closed too. */
  readonly ended: Promise<Error>;
  /** An owner always gets the same storage. A viewer gets the newest state, read-only. */
  open(context: Context): Promise<Storage>;
}

type StorageEvent =
  | { kind: "content"; file: string; isStart: boolean }
  | { kind: "removed"; file: string }
  | { kind: "current"; generation?: number; hasOwner: boolean }
  | { kind: "stored" };

type Files = Map<string, Uint8Array<ArrayBuffer>[]>;

/**
 * Give it a connection of its own, and run the harness's tools on that one too: a later owner ends its session, so that
 * no call which waits there can still run. Close the connection to let go. Rejects with a `RemoteError`.
 */
export async function openHostStorage(connection: Connection, options: HostStorageOptions): Promise<HostStorage> {
  const channel = connection.channel();
  const arriving: Files = new Map();
  /** The files after the last whole commit. */
  let current: Files = new Map();
  let state: { generation?: number; hasOwner: boolean } | undefined;
  let opened = (): void => {};
  const confirmations: (() => void)[] = [];

  function handleEvent(bytes: Uint8Array, json: string): void {
    const event = JSON.parse(json) as StorageEvent;
    if (event.kind === "content") {
      if (event.isStart) arriving.set(event.file, []);
      arriving.get(event.file)?.push(bytes.slice());
    } else if (event.kind === "removed") {
      arriving.delete(event.file);
    } else if (event.kind === "stored") {
      confirmations.shift()?.();
    } else {
      current = new Map([...arriving].map(([file, pieces]) => [file, [...pieces]]));
      if (state && options.onChange) queueMicrotask(options.onChange);
      state = event;
      opened();
    }
  }

  const { name, claim, generation } = options;
  const args = { name, claimsAlways: claim === "always", claimsIfFree: claim === "ifFree", generation };
  const { id: opener, settled } = channel.start("openStorage", args, { receiver: { bytes: handleEvent } });
  const ended = settled.then((outcome) => {
    // The connection would otherwise open a new session, in which a former owner's tools could go on.
    if (state?.generation !== undefined) void connection.close();
    return outcome.ok ? new Error("the storage was closed") : outcome.error;
  });

  let fail: ((reason: Error) => void) | undefined;
  let failure: Error | undefined;
  void ended.then((reason) => {
    failure = reason;
    fail?.(reason);
  });
  /** Pi has one commit in flight at a time, so there is one wait to fail. */
  const unlessEnded = (start: (resolve: () => void) => void) =>
    new Promise<void>((resolve, reject) => {
      fail = reject;
      if (failure) reject(failure);
      else start(resolve);
    });
  const commit = (changes: FileChange[]) =>
    unlessEnded((resolve) => {
      confirmations.push(resolve);
      channel.start("program.write", { opener, content: new TextEncoder().encode(`${JSON.stringify(changes)}\n`) });
    });

  await unlessEnded((resolve) => {
    opened = resolve;
  });
  let owned: Promise<Storage> | undefined;
  return {
    generation: state?.generation,
    get hasOwner() {
      return state?.hasOwner === true;
    },
    ended,
    open(context) {
      const files = mirroredFiles(current, commit);
      if (state?.generation === undefined) return JsonlStorage.open("", files, context, { readOnly: true });
      owned ??= JsonlStorage.open("", files, context).finally(() => {
        // Pi now has the history in memory itself.
        arriving.clear();
        current.clear();
      });
      return owned;
    },
  };
}
