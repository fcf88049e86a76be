/**
 * The two kinds of terminal on a host, behind one interface. A job belongs to the host and has any number of viewers.
 * Where there are no jobs, the relay keeps a terminal for this tab alone.
 */
import { attachTerminal, type Connection, type Job, type JobEnd, openTerminal, type RemoteTerminal } from "pi-env-web";
import type { Size } from "./size.ts";

/** A viewer that had to hold output back this recently is probably behind. */
const BEHIND_MS = 1000;

/** A promise that it returns holds back further output. */
export type OnData = (bytes: Uint8Array, info: { replay: boolean }) => Promise<void> | undefined;

export interface Remote {
  readonly isJob: boolean;
  readonly program: Pick<RemoteTerminal, "pid" | "resize" | "foreground">;
  /** Resolves when the program has ended. After a job's has rejected, it can be called again. */
  follow(): Promise<JobEnd>;
  write(data: string | Uint8Array): void;
  /** Stops following, and leaves the program alone. */
  leave(): void;
  /** Ends the program, and deletes what the host has stored of it. */
  close(): Promise<void>;
}

export class JobRemote implements Remote {
  readonly isJob = true;
  private readonly left = new AbortController();
  private skipBacklog = new AbortController();
  private heldBackAt = -Infinity;

  constructor(
    readonly program: Job,
    private readonly onData: OnData,
  ) {}

  async follow(): Promise<JobEnd> {
    const onData: OnData = (bytes, info) => {
      const drawn = this.onData(bytes, info);
      if (drawn && !info.replay) this.heldBackAt = performance.now();
      return drawn;
    };
    for (;;) {
      this.skipBacklog = new AbortController();
      const signal = AbortSignal.any([this.left.signal, this.skipBacklog.signal]);
      try {
        return await this.program.follow({ onData, signal });
      } catch (error) {
        if (this.left.signal.aborted || !signal.aborted) throw error;
      }
    }
  }

  write(data: string | Uint8Array): void {
    const written = this.program.write(data);
    // A job does not wait for its viewers, so after Ctrl-C in a flood the prompt is far ahead. Following anew gets it.
    const isBehind = performance.now() - this.heldBackAt < BEHIND_MS;
    if (data === "\x03" && isBehind) void written.then(() => this.skipBacklog.abort());
  }

  leave(): void {
    this.left.abort();
  }

  async close(): Promise<void> {
    await this.program.stop();
    await this.program.remove();
  }
}

export class KeptRemote implements Remote {
  readonly isJob = false;

  private constructor(readonly program: RemoteTerminal) {}

  static async open(
    connection: Connection,
    name: string,
    options: Size & { cwd: string; env: Record<string, string>; onData: OnData },
  ): Promise<KeptRemote> {
    return new KeptRemote(await openTerminal(connection, { ...options, keep: name, leaveBackground: true }));
  }

  static async attach(connection: Connection, name: string, onData: OnData): Promise<KeptRemote> {
    return new KeptRemote(await attachTerminal(connection, name, { onData }));
  }

  async follow(): Promise<JobEnd> {
    return { state: "exited", exitCode: await this.program.exited };
  }

  write(data: string | Uint8Array): void {
    void this.program.write(data);
  }

  /** Only closing takes a kept terminal off the page, and that ends its output. */
  leave(): void {}

  close(): Promise<void> {
    return this.program.close();
  }
}
