/** A watcher is one long call. It first tells its mode, then changes, and settles only when it ends. */
import type { Context } from "@earendil-works/chord/context";
import { err, type FileChange, type FileWatcher, ok } from "@earendil-works/pi-durable/env";
import type { Channel } from "./channel.js";
import { shielded } from "./errors.js";
import { type FileResult, fileError } from "./file-call.js";
import type { Arguments } from "./operations.js";
import { traceCall } from "./telemetry.js";

export function watch(
  channel: Channel,
  args: Arguments["watch"],
  onChange: (change: FileChange) => void,
  context: Context,
): FileResult<FileWatcher> {
  return traceCall("watch", context, (observer) => {
    return new Promise((resolve) => {
      let mode: FileWatcher["mode"] | undefined;
      let stopped = false;
      const tell = (change: FileChange): void => shielded(() => stopped || onChange(change));
      const watcher: FileWatcher = {
        get mode() {
          return mode ?? "native";
        },
        async stop() {
          stopped = true;
          await running.stop();
        },
      };
      const notify = (news: FileChange | FileWatcher["mode"]): void => {
        if (typeof news === "string") {
          mode = news;
          running.ignoreSignal();
          resolve(ok(watcher));
        } else tell(news);
      };
      const running = channel.start("watch", args, { signal: context.abortSignal, receiver: { notify }, observer });
      void running.settled.then((settled) => {
        if (settled.ok) return;
        if (mode) tell({ kind: "failed", error: fileError(settled) });
        else resolve(err(fileError(settled)));
      });
    });
  });
}
