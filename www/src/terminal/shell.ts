/** One terminal on the host. It is opened, or attached to, once there is a screen whose size is known. */
import { BACKGROUND_CONTEXT } from "@earendil-works/chord/context";
import { effect, signal } from "@preact/signals";
import { getJob, isConnectionLost, type JobEnd, startJob } from "pi-env-web";
import { dark } from "../ui/appearance.ts";
import { toast } from "../ui/toast.tsx";
import { codeOf, explain } from "../workspace/errors.ts";
import { debounce } from "../workspace/timing.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { JobRemote, KeptRemote, type OnData, type Remote } from "./remote.ts";
import type { Size } from "./size.ts";

/** Output that has paused this long may be that of a command that has ended. */
const QUIET_MS = 1000;

export interface Display {
  /** How many columns and rows fit. */
  room(): Size;
  /** Gives the terminal the size that fits here. */
  takeSize(): void;
  /** Whether the host decides the size, from the output that is shown after this call. */
  shareSize(isShared: boolean): void;
  show(bytes: Uint8Array, replay: boolean): Promise<void> | undefined;
}

/** A terminal that is still to be opened in a folder, one that is a job, or one that the relay keeps. */
export type Origin = { cwd: string } | "job" | "kept";

export class Shell {
  /** Why it takes no more input. */
  readonly ended = signal<string>();
  /** Why it takes no input for now, though it runs. */
  readonly paused = signal<string>();
  /** Whether the host is known to have it as a job. */
  isJob: boolean;
  private display?: Display;
  /** Input waits on this, so keys typed while it opens arrive in order. */
  private remote?: Promise<Remote>;
  private submitted = false;
  /** The user has typed here, and the page has been visible and connected ever since. */
  private isAttended = false;
  private readonly removed = new AbortController();

  constructor(
    private readonly workspace: Workspace,
    readonly name: string,
    readonly number: number,
    private readonly origin: Origin,
    private readonly events: { onExit(): void; onGone(): void },
  ) {
    this.isJob = origin === "job";
    const { signal } = this.removed;
    const unattend = () => {
      this.isAttended = false;
    };
    document.addEventListener("visibilitychange", unattend, { signal });
    const stop = effect(() => {
      if (workspace.link.value.status !== "connected") unattend();
      else if (this.isJob && this.paused.peek()) void this.follow();
    });
    signal.addEventListener("abort", stop);
  }

  connect(display: Display): void {
    this.display = display;
    void this.follow();
  }

  /** For what the user types. */
  type(data: string): void {
    this.isAttended = true;
    this.write(data);
  }

  write(data: string | Uint8Array): void {
    this.whenOpen((remote) => remote.write(data));
  }

  resize({ cols, rows }: Size): void {
    this.whenOpen((remote) => remote.program.resize(cols, rows));
  }

  /** The names of the programs that closing would end, beside the shell. Undefined if the host cannot say. */
  async programs(): Promise<string[] | undefined> {
    const { workspace } = this;
    if (this.ended.value) return [];
    if (!this.display && typeof this.origin === "object") return [];
    // Attaching to a kept terminal would use up its recent output.
    if (workspace.link.value.status !== "connected" || (!this.display && !this.isJob)) return undefined;
    try {
      const { program } = await this.find();
      const front = await program.foreground();
      if (front) return [front.name ?? "A program"];
      if (workspace.session.windows) return [];
      const { exitCode, stdout } = await workspace.run(["pgrep", "-l", "-P", String(program.pid)], BACKGROUND_CONTEXT);
      // 1 says that the shell has no children.
      if (exitCode !== 0 && exitCode !== 1) return undefined;
      return [...new Set(stdout.match(/(?<=^\d+ ).+/gm))];
    } catch (error) {
      return codeOf(error) === "EBADF" || codeOf(error) === "ENOENT" ? [] : undefined;
    }
  }

  /** Ends it on the host. During an outage that waits for the link. */
  async close(): Promise<void> {
    try {
      await (await this.find()).close();
    } catch (error) {
      if (!this.isJob || codeOf(error) === "ENOENT") return;
      toast(`Terminal ${this.number} could not be closed, and is still on the host. ${explain(error)}`);
    }
  }

  /** For when it leaves the page. */
  dispose(): void {
    this.removed.abort();
    this.whenOpen((remote) => remote.leave());
  }

  private whenOpen(action: (remote: Remote) => unknown): void {
    // `follow` reports a failure to open.
    this.remote?.then(action, () => {});
  }

  private async follow(): Promise<void> {
    const isResuming = this.paused.peek() !== undefined;
    this.paused.value = undefined;
    let remote: Remote | undefined;
    try {
      remote = await this.find();
      this.display?.shareSize(remote.isJob);
      if (this.origin !== "job" && !isResuming) this.display?.takeSize();
      this.handleEnd(await remote.follow());
    } catch (error) {
      if (!this.removed.signal.aborted) this.handleFailure(error, remote !== undefined);
    }
  }

  private handleEnd({ state, exitCode }: JobEnd): void {
    this.display?.shareSize(false);
    // Whoever typed `exit` has seen all there was. Anyone else gets to read the last screen.
    if (exitCode === 0 && (this.isAttended || !this.isJob)) this.events.onExit();
    else if (state === "exited") this.ended.value = `The shell exited with code ${exitCode}.`;
    else this.ended.value = "This terminal was ended on the host, perhaps by a restart.";
  }

  private handleFailure(error: unknown, wasOpen: boolean): void {
    const isLost = isConnectionLost(error);
    if (this.isJob && codeOf(error) === "ENOENT") this.events.onGone();
    else if (this.isJob && isLost) {
      this.paused.value = "This terminal is still running on the host. It goes on here once you are connected again.";
      if (!wasOpen) this.remote = undefined;
    } else if (!wasOpen) this.ended.value = `Cannot open a terminal. ${explain(error)}`;
    else if (codeOf(error) === "expired") {
      this.paused.value = "This terminal is still running. Enter a new token soon to keep it.";
    } else this.ended.value = isLost ? "This terminal ended when the connection was lost." : explain(error);
  }

  private find(): Promise<Remote> {
    this.remote ??= this.open();
    return this.remote;
  }

  private async open(): Promise<Remote> {
    const { name, origin, onData } = this;
    const { connection } = this.workspace.session;
    if (origin === "kept") return KeptRemote.attach(connection, name, onData);
    if (origin === "job") {
      const job = await getJob(connection, name);
      if (!job) throw Object.assign(new Error("This terminal has been closed."), { code: "ENOENT" });
      return new JobRemote(job, onData);
    }

    if (!this.display) throw new Error("This terminal has not been shown.");
    const size = this.display.room();
    // The host answers a program that asks for the background's colour, and learns from `COLORFGBG` which it is.
    const env = { TERM: "xterm-256color", COLORTERM: "truecolor", COLORFGBG: dark.peek() ? "15;0" : "0;15" };
    try {
      const job = await startJob(connection, { name, cwd: origin.cwd, env, terminal: size });
      this.isJob = true;
      return new JobRemote(job, onData);
    } catch (error) {
      if (isConnectionLost(error)) throw error;
      // The daemon has no jobs, or cannot store one. A full disk is just when a terminal is needed.
      const kept = await KeptRemote.open(connection, name, { cwd: origin.cwd, env, onData, ...size });
      if (codeOf(error) !== "not_supported") toast(`This terminal will end when you close the page. ${explain(error)}`);
      return kept;
    }
  }

  private readonly onQuiet = debounce(() => {
    if (this.submitted) this.workspace.activity.value++;
    this.submitted = false;
  }, QUIET_MS);

  private readonly onData: OnData = (bytes, { replay }) => {
    this.submitted ||= !replay && bytes.includes(0x0a);
    this.onQuiet();
    return this.display?.show(bytes, replay);
  };
}
