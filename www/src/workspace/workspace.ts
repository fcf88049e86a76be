/** The open folder: the env that every view calls, with each of the user's actions recorded as a span. */
import {
  BACKGROUND_CONTEXT,
  type Context,
  withAbortSignal,
  withCancel,
  withTelemetry,
} from "@earendil-works/chord/context";
import { signal } from "@preact/signals";
import { RemoteExecutionEnv } from "pi-env-web";
import { LinkHistory } from "../calls/link-history.ts";
import { Recorder } from "../calls/recorder.ts";
import { RoundTrip } from "../calls/round-trip.ts";
import type { FolderSession } from "../connect/session.ts";
import { adoptOtherSpellings, workspaceKey } from "../storage/workspace-key.ts";
import { unwrap } from "./errors.ts";
import { baseName, relativeTo, visible } from "./paths.ts";

/** What is kept of a program's output. */
const OUTPUT_CHARS = 4 << 20;

export interface Output {
  stdout: string;
  stderr: string;
  /** Undefined if the program was stopped for printing too much. */
  exitCode?: number;
}

export class Workspace {
  readonly root: string;
  readonly name: string;
  /** Tells this folder's stored data from any other's. */
  readonly key: string;
  readonly env: RemoteExecutionEnv;
  readonly recorder: Recorder;
  readonly roundTrip: RoundTrip;
  readonly link;
  /** Rises when a command may have changed files that nothing watches. */
  readonly activity = signal(0);

  constructor(readonly session: FolderSession) {
    const { connection, login, root } = session;
    this.root = root;
    this.name = visible(baseName(root));
    this.key = workspaceKey(login.url, login.target, root);
    adoptOtherSpellings(this.key);
    this.env = new RemoteExecutionEnv({ connection, id: `pi-env:${login.target}`, cwd: root });
    this.roundTrip = new RoundTrip(connection, this.env);
    this.recorder = new Recorder(this.roundTrip, new LinkHistory(connection));
    this.link = signal(connection.state);
    connection.onStateChange(() => {
      this.link.value = connection.state;
    });
  }

  /** A path as the user sees it. */
  label(path: string): string {
    return visible(relativeTo(this.root, path)) || this.name;
  }

  /** Runs `action`, whose calls the Calls view shows under `title`. */
  act<T>(title: string, action: (context: Context) => Promise<T>, abort?: AbortSignal): Promise<T> {
    const parent = abort ? withAbortSignal(abort, BACKGROUND_CONTEXT) : BACKGROUND_CONTEXT;
    return this.recorder.startSpan({ name: title }, (span) => action(withTelemetry(span, parent)));
  }

  /** Runs a program without a shell. `onStdout` sees the output as it comes, and stops the program by giving false. */
  async run(argv: string[], parent: Context, onStdout?: (text: string) => boolean): Promise<Output> {
    const { context, cancel } = withCancel(parent);
    const output = { stdout: "", stderr: "" };
    let stopped = false;
    const onOutput = (text: string, _: Context, { stream }: { stream: "stdout" | "stderr" }) => {
      if (stopped) return;
      output[stream] += text;
      stopped = output[stream].length > OUTPUT_CHARS || (stream === "stdout" && onStdout?.(text) === false);
      if (stopped) cancel();
    };
    try {
      const { exitCode } = await unwrap(this.env.exec(argv, { onOutput }, context));
      return stopped ? output : { ...output, exitCode };
    } catch (error) {
      if (stopped) return output;
      throw error;
    }
  }
}
