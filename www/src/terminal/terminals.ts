/** The session's terminals. The relay keeps them, so after a reload the list comes from there. */
import { signal } from "@preact/signals";
import { listTerminals } from "pi-env-web";
import type { Panes } from "../shell/panes.ts";
import { Text } from "../storage/formats.ts";
import { stored } from "../storage/stored.ts";
import { confirm } from "../ui/dialog.tsx";
import { visible } from "../workspace/paths.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { Shell } from "./shell.ts";

const NAME = /^ide-(\d+)-/;

export class Terminals {
  /** Undefined until the relay has said which it keeps. */
  readonly all = signal<Shell[]>();
  readonly activeName = stored("sessionStorage", "terminal", Text, "");
  /** Set when the active terminal should take the focus. */
  readonly wantsFocus = signal(false);
  private readonly listed: Promise<void>;

  constructor(
    private readonly workspace: Workspace,
    private readonly panes: Panes,
  ) {
    // Without the `exec` grant this fails, and opening a terminal then says why.
    this.listed = listTerminals(workspace.session.connection)
      .catch(() => [])
      .then((kept) => {
        const ours = kept.filter(({ name }) => NAME.test(name)).map(({ name }) => this.shell(name));
        this.all.value = ours.sort((a, b) => a.number - b.number);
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
    const number = Math.max(0, ...all.map((shell) => shell.number)) + 1;
    // The time keeps it from the name of a terminal that is still being closed.
    const shell = this.shell(`ide-${number}-${Date.now().toString(36)}`, cwd);
    this.all.value = [...all, shell];
    this.activeName.value = shell.name;
  }

  focus(shell = this.active): void {
    if (shell) this.activeName.value = shell.name;
    this.panes.show("terminal");
    this.wantsFocus.value = true;
  }

  /** Asks first if a program is running in it. */
  async close(shell: Shell): Promise<void> {
    // In an outage the host cannot be asked.
    const program = this.workspace.link.value.status === "reconnecting" ? "" : await shell.program();
    const text = program
      ? `${visible(program)} is still running in it, and will be ended.`
      : "Whatever is running in it will be ended.";
    if (program !== undefined && !(await confirm(`Close Terminal ${shell.number}?`, text, "Close"))) return;
    this.drop(shell);
  }

  async restart(shell: Shell): Promise<void> {
    this.drop(shell);
    await this.add();
  }

  private drop(shell: Shell): void {
    shell.close();
    this.all.value = this.all.value?.filter((other) => other !== shell);
  }

  private shell(name: string, cwd?: string): Shell {
    const shell: Shell = new Shell(this.workspace, name, Number(NAME.exec(name)?.[1]), cwd, () => this.drop(shell));
    return shell;
  }
}
