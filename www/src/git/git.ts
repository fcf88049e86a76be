/** What git says has changed below the workspace. It only reads, and takes no lock from the user's own commands. */
import type { Context } from "@earendil-works/chord/context";
import { computed, effect, signal } from "@preact/signals";
import { codeOf, explain } from "../workspace/errors.ts";
import { isWithin, join, parentOf } from "../workspace/paths.ts";
import { coalesce } from "../workspace/timing.ts";
import type { Follower } from "../workspace/watcher.ts";
import type { Output, Workspace } from "../workspace/workspace.ts";

/** With `core.fsmonitor`, merely opening a folder would run a program that its repository names. */
export const GIT = ["git", "--no-optional-locks", "--literal-pathspecs", "-c", "core.fsmonitor=false"];

export const STATUS_NAMES = { M: "modified", A: "added", D: "deleted", R: "renamed", U: "untracked", C: "in conflict" };

export interface Change {
  /** Its path. */
  key: string;
  status: keyof typeof STATUS_NAMES;
  /** Where a renamed file was. */
  from?: string;
}

type Status =
  | { kind: "loading" }
  | { kind: "none"; reason: string }
  | { kind: "ready"; branch: string; unborn: boolean; changes: Change[]; truncated: boolean };

export class Git implements Follower {
  readonly status = signal<Status>({ kind: "loading" });
  readonly changes = computed(() => (this.status.value.kind === "ready" ? this.status.value.changes : []));
  /** The status of each changed file, and "M" for each folder above one. */
  readonly marks = computed(() => {
    const marks = new Map<string, Change["status"]>();
    for (const { key, status } of this.changes.value) {
      marks.set(key, status);
      for (let folder = parentOf(key); !marks.has(folder); folder = parentOf(folder)) marks.set(folder, "M");
    }
    return marks;
  });
  private readonly repository = signal<{ top: string; gitDir: string }>();

  constructor(private readonly workspace: Workspace) {
    effect(() => {
      if (workspace.activity.value >= 0) void this.refresh();
    });
  }

  readonly refresh = coalesce(async () => {
    try {
      this.status.value = await this.workspace.act("git status", (context) => this.readStatus(context));
    } catch (error) {
      const reason = codeOf(error) === "spawn_error" ? "git is not installed on this host." : explain(error);
      this.status.value = { kind: "none", reason };
    }
  }, 500);

  /** How the file differs from the last commit. */
  async diff(path: string, abort: AbortSignal): Promise<Output> {
    const { workspace } = this;
    const status = this.status.peek();
    const change = this.changes.peek().find(({ key }) => key === path);
    if (!change) return { stdout: "", stderr: "", exitCode: 0 };
    const whole = change.status === "U" || (status.kind === "ready" && status.unborn);
    const what = whole
      ? ["--no-index", "--", "/dev/null", path]
      : ["HEAD", "--", path, ...(change.from ? [change.from] : [])];
    const argv = [
      ...GIT,
      "-c",
      "diff.suppressBlankEmpty=false",
      "diff",
      "--no-color",
      "--no-ext-diff",
      "--no-textconv",
      "-M",
    ];
    return workspace.act(
      `git diff ${workspace.label(path)}`,
      (context) => workspace.run([...argv, ...what], context),
      abort,
    );
  }

  paths(): string[] {
    const gitDir = this.repository.value?.gitDir;
    return gitDir ? ["HEAD", "index", "logs/HEAD"].map((name) => join(gitDir, name)) : [];
  }

  changed(): void {
    if (this.repository.peek()) void this.refresh();
  }

  covered(paths: string[]): void {
    if (paths.length > 0) this.changed();
  }

  private async readStatus(context: Context): Promise<Status> {
    const { workspace } = this;
    const [where, status] = await Promise.all([
      workspace.run([...GIT, "rev-parse", "--show-cdup", "--absolute-git-dir"], context),
      workspace.run([...GIT, "status", "--porcelain", "-z", "--branch", "--untracked-files=all", "--", "."], context),
    ]);
    const failed = [where, status].find(({ exitCode }) => exitCode);
    if (failed) {
      this.repository.value = undefined;
      const outside = /not a git repository/i.test(failed.stderr);
      return { kind: "none", reason: outside ? "This folder is not in a git repository." : failed.stderr.trim() };
    }
    // The first line is only "../" repeated, so the second is whole even with a newline in it.
    const [, up = "", gitDir = ""] = /^(.*?)\n(.*)\n$/s.exec(where.stdout) ?? [];
    const top = (up.match(/\.\./g) ?? []).reduce<string>(parentOf, workspace.root);
    if (this.repository.peek()?.gitDir !== gitDir) this.repository.value = { top, gitDir };

    const [header = "", ...records] = status.stdout.split("\0").slice(0, -1);
    const changes: Change[] = [];
    for (let at = 0; at < records.length; at++) {
      const record = records[at] ?? "";
      const code = record.slice(0, 2);
      const from = /[RC]/.test(code) ? join(top, records[++at] ?? "") : undefined;
      const key = join(top, record.slice(3).replace(/\/$/, ""));
      if (isWithin(key, workspace.root)) changes.push({ key, status: statusOf(code), from });
    }
    const [, unborn, branch = ""] = /^## (No commits yet on )?(.*?)(?:\.\.\.|$)/.exec(header) ?? [];
    // A file that left the index but not the disk is listed twice.
    const distinct = [...new Map(changes.map((change) => [change.key, change])).values()];
    return { kind: "ready", branch, unborn: !!unborn, changes: distinct, truncated: status.exitCode === undefined };
  }
}

function statusOf(code: string): Change["status"] {
  if (code === "??") return "U";
  if (/U|AA|DD/.test(code)) return "C";
  if (code.includes("D")) return "D";
  if (code.includes("R")) return "R";
  return /[AC]/.test(code) ? "A" : "M";
}
