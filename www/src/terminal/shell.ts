/** One terminal on the host. It is opened, or attached to, once there is a screen whose size is known. */
import { signal } from "@preact/signals";
import { attachTerminal, isConnectionLost, openTerminal, type RemoteTerminal } from "pi-env-web";
import { explain } from "../workspace/errors.ts";
import { debounce } from "../workspace/timing.ts";
import type { Workspace } from "../workspace/workspace.ts";

/** Output that has paused this long may be that of a command that has ended. */
const QUIET_MS = 1000;

export interface Display {
  size(): { cols: number; rows: number };
  show(bytes: Uint8Array, replay: boolean): Promise<void> | undefined;
}

export class Shell {
  /** Why it takes no more input. */
  readonly ended = signal<string>();
  /** Input waits on this, so keys typed while it opens arrive in order. */
  private remote?: Promise<RemoteTerminal | undefined>;
  private submitted = false;

  constructor(
    private readonly workspace: Workspace,
    readonly name: string,
    readonly number: number,
    /** Absent for a terminal that the relay has kept. */
    private readonly cwd: string | undefined,
    private readonly onExit: () => void,
  ) {}

  connect(display: Display): void {
    const { workspace, name, cwd } = this;
    const { connection } = workspace.session;
    const onQuiet = debounce(() => {
      if (this.submitted) workspace.activity.value++;
      this.submitted = false;
    }, QUIET_MS);
    const onData = (bytes: Uint8Array, { replay }: { replay: boolean }) => {
      this.submitted ||= !replay && bytes.includes(0x0a);
      onQuiet();
      return display.show(bytes, replay);
    };
    const env = { TERM: "xterm-256color", COLORTERM: "truecolor" };
    const opening =
      cwd === undefined
        ? attachTerminal(connection, name, { onData })
        : openTerminal(connection, { cwd, env, keep: name, leaveBackground: true, onData, ...display.size() });

    this.remote = opening.then(
      (remote) => {
        remote.exited.then(
          (code) => (code === 0 ? this.onExit() : this.end(`The shell exited with code ${code}.`)),
          (error) => this.end(isConnectionLost(error) ? "This terminal ended with its session." : explain(error)),
        );
        return remote;
      },
      (error) => void this.end(`Cannot open a terminal. ${explain(error)}`),
    );
    if (cwd === undefined) this.resize(display.size());
  }

  write(data: string | Uint8Array): void {
    void this.remote?.then((remote) => remote?.write(data));
  }

  resize({ cols, rows }: { cols: number; rows: number }): void {
    void this.remote?.then((remote) => remote?.resize(cols, rows));
  }

  /** The program in the foreground, unless that is the shell. */
  async program(): Promise<string | undefined> {
    const front = await (await this.remote)?.foreground().catch(() => undefined);
    return front ? (front.name ?? "A program") : undefined;
  }

  close(): void {
    void this.remote?.then((remote) => remote?.close());
  }

  private end(reason: string): void {
    this.ended.value = reason;
  }
}
