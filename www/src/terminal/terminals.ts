/** The open folder's terminals. They are jobs, so the list comes from the host and is the same on every device. */
import { signal } from "@preact/signals";
import { listJobs, listTerminals } from "pi-env-web";
import type { Panes } from "../shell/panes.ts";
import { TerminalNames, Text } from "../storage/formats.ts";
import { stored } from "../storage/stored.ts";
import { confirm } from "../ui/dialog.tsx";
import { codeOf } from "../workspace/errors.ts";
import { visible } from "../workspace/paths.ts";
import { coalesce } from "../workspace/timing.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { isOfFolder, NAME_PREFIX, newName, numberOf } from "./names.ts";
import { type Origin, Shell } from "./shell.ts";

/** Nothing tells a client of a new job, so a visible page asks this often. */
const POLL_MS = 2000;

export class Terminals {
  /** Undefined until the host has said which there are. */
  readonly all = signal<Shell[]>();
  readonly activeName = stored("sessionStorage", "terminal", Text, "");
  /** Set when the active terminal should take the focus. */
  readonly wantsFocus = signal(false);
  /** Those that this tab shows. They stay with it when it opens another folder. */
  private readonly shownNames = stored("sessionStorage", "terminals", TerminalNames, []);
  /** Closed here, though the host may list them a little longer. */
  private readonly closedNames = new Set<string>();
  private readonly listed: Promise<void>;
  private hasJobs = true;

  constructor(
    private readonly workspace: Workspace,
    private readonly panes: Panes,
  ) {
    // Without the `exec` grant these fail, and opening a terminal then says why.
    const kept = listTerminals(workspace.session.connection).catch(() => []);
    this.listed = Promise.all([kept, this.listJobNames()]).then(([kept, jobs = []]) => {
      const keptNames = kept.map(({ name }) => name);
      this.show(this.including(this.including([], jobs, "job"), keptNames, "kept"));
      this.keepUpToDate();
    });
  }

  get active(): Shell | undefined {
    const all = this.all.value ?? [];
    return all.find(({ name }) => name === this.activeName.value) ?? all.at(-1);
  }

  async add(cwd = this.workspace.root): Promise<void> {
    await this.listed;
    this.start(cwd);
    this.focus();
  }

  /** Adds a terminal and leaves the focus where it is. */
  start(cwd: string): void {
    const all = this.all.value ?? [];
    const number = nextNumber(all);
    const name = newName(number, this.workspace.root);
    this.activeName.value = name;
    this.show([...all, this.shell(name, number, { cwd })]);
  }

  focus(shell = this.active): void {
    if (shell) this.activeName.value = shell.name;
    this.panes.show("terminal");
    this.wantsFocus.value = true;
  }

  /** Asks first if a program is running in it, in front or in the background. */
  async close(shell: Shell): Promise<void> {
    const programs = await shell.programs();
    if (programs?.length === 0 || (await confirm(`Close Terminal ${shell.number}?`, warning(programs), "Close"))) {
      this.end(shell);
    }
  }

  async restart(shell: Shell): Promise<void> {
    this.end(shell);
    await this.add();
  }

  private keepUpToDate(): void {
    const { link } = this.workspace;
    const refresh = coalesce(async () => {
      if (!this.hasJobs || document.hidden || link.peek().status !== "connected") return;
      // One that starts during the call may be missing from its result.
      const known = this.all.peek()?.filter((shell) => shell.isJob) ?? [];
      const names = await this.listJobNames();
      if (!names) return;
      for (const shell of known) if (!names.includes(shell.name)) this.drop(shell);
      const before = this.all.peek() ?? [];
      const all = this.including(before, names, "job");
      if (all.length > before.length) this.show(all);
    });
    setInterval(refresh, POLL_MS);
    document.addEventListener("visibilitychange", refresh);
  }

  /** Undefined if the host did not say. */
  private async listJobNames(): Promise<string[] | undefined> {
    const { session, root } = this.workspace;
    try {
      const jobs = await listJobs(session.connection, { prefix: NAME_PREFIX });
      const belongsHere = (name: string) => isOfFolder(name, root) || this.shownNames.peek().includes(name);
      return jobs.filter(({ name, terminal }) => terminal && belongsHere(name)).map(({ name }) => name);
    } catch (error) {
      // Neither changes while the page is open.
      if (codeOf(error) === "not_supported" || codeOf(error) === "EACCES") this.hasJobs = false;
      return undefined;
    }
  }

  /** `shells`, and one for each of the names that is new. */
  private including(shells: Shell[], names: string[], origin: Origin): Shell[] {
    const all = [...shells];
    for (const name of names) {
      const number = numberOf(name);
      if (number === undefined || this.closedNames.has(name) || all.some((shell) => shell.name === name)) continue;
      // Two folders, or two devices at the same moment, may have chosen one number.
      const isTaken = all.some((shell) => shell.number === number);
      all.push(this.shell(name, isTaken ? nextNumber(all) : number, origin));
    }
    return all.sort((a, b) => a.number - b.number);
  }

  private show(shells: Shell[]): void {
    this.all.value = shells;
    this.shownNames.value = shells.map(({ name }) => name);
    // So that a terminal from another device does not come to the front under the user's fingers.
    this.activeName.value = this.active?.name ?? "";
  }

  private end(shell: Shell): void {
    if (this.closedNames.has(shell.name)) return;
    this.closedNames.add(shell.name);
    void shell.close();
    this.drop(shell);
  }

  private drop(shell: Shell): void {
    shell.dispose();
    this.show((this.all.peek() ?? []).filter((other) => other !== shell));
  }

  private shell(name: string, number: number, origin: Origin): Shell {
    const events = { onExit: () => this.end(shell), onGone: () => this.drop(shell) };
    const shell: Shell = new Shell(this.workspace, name, number, origin, events);
    return shell;
  }
}

const nextNumber = (shells: Shell[]) => Math.max(0, ...shells.map((shell) => shell.number)) + 1;

function warning(programs: string[] | undefined): string {
  if (!programs) return "Whatever is running in it will be ended.";
  const names = new Intl.ListFormat("en").format(programs.map(visible));
  return `${names} ${programs.length > 1 ? "are" : "is"} still running in it, and will be ended.`;
}
