/** What git says has changed below the workspace, kept current. `operations.ts` changes the repository. */
import { BACKGROUND_CONTEXT, type Context } from "@earendil-works/chord/context";
import { batch, computed, effect, signal } from "@preact/signals";
import { codeOf, explain } from "../workspace/errors.ts";
import { isWithin, join, parentOf } from "../workspace/paths.ts";
import { coalesce } from "../workspace/timing.ts";
import type { Follower } from "../workspace/watcher.ts";
import type { Output, Workspace } from "../workspace/workspace.ts";
import { type Change, GIT, parseStatus, type Report, STATUS_COMMAND, STATUS_OF, withEdits } from "./status.ts";
import { WorkTreeWatch } from "./work-tree-watch.ts";

/** The pause after a status, which keeps a build's stream of changes from running git all the time. */
const REST_MS = 250;
/** When more paths than this have changed, they wait for the whole status. */
const MOST_EDITED = 20;

type Status =
  | { kind: "loading" }
  | { kind: "none"; reason: string }
  | ({ kind: "ready"; top: string; truncated: boolean } & Report);

export class Git implements Follower {
  readonly status = signal<Status>({ kind: "loading" });
  /** Rises when a diff may have changed, which it can while the status stays the same. */
  readonly revision = signal(0);
  readonly changes = computed(() => (this.status.value.kind === "ready" ? this.status.value.changes : []));
  readonly changedFiles = computed(() => new Set(this.changes.value.map(({ path }) => path)).size);
  /** The status of each changed file, and "M" for each folder above one. */
  readonly marks = computed(() => {
    const marks = new Map<string, Change["status"]>();
    for (const { path, status } of this.changes.value) {
      if (status !== "M" || !marks.has(path)) marks.set(path, status);
      for (let folder = parentOf(path); !marks.has(folder); folder = parentOf(folder)) marks.set(folder, "M");
    }
    return marks;
  });
  /** A view of the changes holds it while it shows. */
  readonly watch: WorkTreeWatch;
  private readonly gitDir = signal<string>();
  private expectsChange = false;
  /** What the watcher has reported last. */
  private edited: string[] = [];
  /** What git last said of where the repository is. An edit cannot change that, so the watcher's updates reuse it. */
  private location?: Output;

  constructor(private readonly workspace: Workspace) {
    this.watch = new WorkTreeWatch(workspace, {
      isRepository: computed(() => this.gitDir.value !== undefined),
      onChange: (paths) => {
        this.edited = paths.length <= MOST_EDITED ? paths : [];
        this.expectsChange = true;
        void this.update();
      },
      poll: this.update,
    });
    effect(() => {
      if (workspace.activity.value >= 0) void this.refresh();
    });
  }

  /** Asks git again, because something may have changed. */
  refresh(): Promise<void> {
    this.location = undefined;
    this.expectsChange = true;
    return this.update();
  }

  paths(): string[] {
    const gitDir = this.gitDir.value;
    return gitDir ? ["HEAD", "index", "logs/HEAD"].map((name) => join(gitDir, name)) : [];
  }

  changed(): void {
    if (this.gitDir.peek()) void this.refresh();
  }

  covered(paths: string[]): void {
    if (paths.length > 0) this.changed();
  }

  private readonly update = coalesce(async () => {
    const { expectsChange, edited, workspace } = this;
    this.expectsChange = false;
    this.edited = [];
    if (!expectsChange) this.location = undefined;
    // Polls are left out of the Calls view, which they would fill.
    const reading = expectsChange
      ? workspace.act("git status", (context) => this.readEditsFirst(edited, context))
      : this.readStatus(BACKGROUND_CONTEXT);
    const status = await reading.catch((error: unknown): Status => {
      return {
        kind: "none",
        reason: codeOf(error) === "spawn_error" ? "git is not installed on this host." : explain(error),
      };
    });
    const differs = JSON.stringify(status) !== JSON.stringify(this.status.peek());
    batch(() => {
      if (differs) this.status.value = status;
      if (differs || expectsChange) this.revision.value++;
    });
  }, REST_MS);

  /** The whole status is slow in a large repository, so that of the edited paths is asked for too, and shown first. */
  private async readEditsFirst(edited: string[], context: Context): Promise<Status> {
    const before = this.status.peek();
    if (edited.length === 0 || before.kind !== "ready") return this.readStatus(context);
    const ofEdits = this.workspace.run([...STATUS_OF, ...edited], context).catch(() => undefined);
    const whole = this.readStatus(context);
    const first = await Promise.race([ofEdits, whole.then(() => undefined)]);
    if (first?.exitCode === 0) {
      const { changes } = parseStatus(first.stdout, before.top);
      this.status.value = { ...before, changes: withEdits(before.changes, edited, changes) };
    }
    return whole;
  }

  private async readStatus(context: Context): Promise<Status> {
    const { workspace } = this;
    const [where, status] = await Promise.all([
      this.location ?? workspace.run([...GIT, "rev-parse", "--show-cdup", "--absolute-git-dir"], context),
      workspace.run(STATUS_COMMAND, context),
    ]);
    const failed = [where, status].find(({ exitCode }) => exitCode);
    this.location = failed ? undefined : where;
    if (failed) {
      this.gitDir.value = undefined;
      const outside = /not a git repository/i.test(failed.stderr);
      return { kind: "none", reason: outside ? "This folder is not in a git repository." : failed.stderr.trim() };
    }
    // The first line is only "../" repeated, so the second is whole even with a newline in it.
    const [, up = "", gitDir = ""] = /^(.*?)\n(.*)\n$/s.exec(where.stdout) ?? [];
    const top = (up.match(/\.\./g) ?? []).reduce<string>(parentOf, workspace.root);
    this.gitDir.value = gitDir;
    const report = parseStatus(status.stdout, top);
    const changes = report.changes.filter(({ path }) => isWithin(path, workspace.root));
    return { kind: "ready", ...report, changes, top, truncated: status.exitCode === undefined };
  }
}
