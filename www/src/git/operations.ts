/** What the user does to the repository. It is the host's git that runs, one command at a time, with hooks and config. */
import type { Context } from "@earendil-works/chord/context";
import { signal } from "@preact/signals";
import type { Editors } from "../editor/editors.ts";
import { Text } from "../storage/formats.ts";
import { stored } from "../storage/stored.ts";
import { choose, confirm } from "../ui/dialog.tsx";
import { count } from "../ui/format.ts";
import { toast } from "../ui/toast.tsx";
import { explain, explainChange, unwrap } from "../workspace/errors.ts";
import { isWithin, join, parentOf, relativeTo } from "../workspace/paths.ts";
import type { Workspace } from "../workspace/workspace.ts";
import type { Git } from "./git.ts";
import { type Change, GIT, pathsOf } from "./status.ts";

/** There is no terminal here, so git must fail where it would ask, and take the message that it would offer. */
const UNATTENDED = { GIT_TERMINAL_PROMPT: "0", GIT_EDITOR: "true" };
/** Below the 32,767 characters of a command line on Windows, which is the least of any system. */
const PATHS_CHARS = 24_000;
/** How much of the end of git's output a failure shows. */
const SHOWN_CHARS = 8000;

export interface Branch {
  name: string;
  isRemote: boolean;
}

export class Operations {
  /** The commit message. It stays, also over a reload, until a commit has succeeded. */
  readonly message;
  /** `cancel` is absent where killing git would leave its lock file behind. */
  readonly running = signal<{ title: string; cancel?(): void }>();
  /** The last operation, if it failed, with git's own words. */
  readonly failure = signal<{ title: string; words: string }>();
  private turn: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly workspace: Workspace,
    private readonly git: Git,
    private readonly editors: Editors,
  ) {
    this.message = stored("localStorage", `commit-message/${workspace.key}`, Text, "");
  }

  stage(changes: Change[]): Promise<boolean> {
    return this.run("Stage", this.onPaths(["add", "--all"], changes));
  }

  unstage(changes: Change[]): Promise<boolean> {
    // Unlike `git restore --staged`, this also works before the first commit.
    return this.run("Unstage", this.onPaths(["reset", "--quiet"], changes));
  }

  /** Asks first. Tracked files go back to what is staged, and the others are deleted. */
  async discard(listed: Change[]): Promise<void> {
    const obstacle = listed.map(this.obstacleFinder()).find(Boolean);
    if (obstacle) return toast(obstacle);
    const withStatus = (statuses: string) => listed.filter(({ status }) => statuses.includes(status));
    const deleted = withStatus("UAR").map(({ path }) => path);
    const what = listed.length === 1 && listed[0] ? this.workspace.label(listed[0].path) : count(listed.length, "file");
    const deletion = deleted.length > 0 ? `${count(deleted.length, "new file")} will be deleted. ` : "";
    if (!(await confirm(`Discard the changes to ${what}?`, `${deletion}This cannot be undone.`, "Discard"))) return;

    // Git lists a file of `git add --intent-to-add` as an unstaged addition, or as the new name of a deleted file.
    const intended = withStatus("AR").map((change) => ({ ...change, from: undefined }));
    const restored = withStatus("MDR").map((change) => ({
      ...change,
      path: change.from ?? change.path,
      from: undefined,
    }));
    const commands = [
      ...this.onPaths(["clean", "--force", "--quiet"], withStatus("U"), false),
      ...this.onPaths(["rm", "--force", "--quiet"], intended, false),
      ...this.onPaths(["checkout", "--quiet"], restored, false),
    ];
    const discard = async () => {
      if (!(await this.run("Discard", commands))) throw new Error("The view shows the failure.");
    };
    await this.editors.copies.delete(deleted, discard).catch(() => {});
  }

  async commit(): Promise<void> {
    const message = this.message.value;
    // The list must show what earlier taps have staged.
    await this.turn;
    if (!(await this.prepareCommit())) return;
    if (!(await this.run("Commit", [["commit", "--quiet", `--message=${message}`]], true))) return;
    if (this.message.value === message) this.message.value = "";
    toast("Committed", "info");
  }

  async pull(): Promise<void> {
    if (await this.run("Pull", [["pull"]], true)) toast("Pulled", "info");
  }

  /** A branch without an upstream is published to `origin`, or to the only remote. */
  async push(): Promise<void> {
    const status = this.git.status.value;
    const needsUpstream = status.kind === "ready" && !status.upstream;
    const remotes = needsUpstream ? await this.read(["remote"]).then(linesOf, () => []) : [];
    const remote = remotes.find((name) => name === "origin" || remotes.length === 1);
    const command = remote ? ["push", "--set-upstream", "--", remote, "HEAD"] : ["push"];
    if (await this.run("Push", [command], true)) toast("Pushed", "info");
  }

  /** Most recently changed first. A remote branch is left out if a local one has its name. */
  async branches(): Promise<Branch[]> {
    const refs = linesOf(
      await this.read(["for-each-ref", "--sort=-committerdate", "--format=%(refname)", "refs/heads", "refs/remotes"]),
    );
    const local = new Set(refs.flatMap((ref) => /^refs\/heads\/(.*)/.exec(ref)?.[1] ?? []));
    const remote = refs.flatMap((ref) => {
      const [, name, short = ""] = /^refs\/remotes\/([^/]*\/(.*))/.exec(ref) ?? [];
      return name && short !== "HEAD" && !local.has(short) ? [{ name, isRemote: true }] : [];
    });
    return [...[...local].map((name) => ({ name, isRemote: false })), ...remote];
  }

  switchTo({ name, isRemote }: Branch): Promise<boolean> {
    return this.run("Switch branch", [["switch", ...(isRemote ? ["--track"] : []), "--", name]]);
  }

  createBranch(name: string): Promise<boolean> {
    return this.run("Create branch", [["switch", `--create=${name}`]]);
  }

  /** Asks about whatever would make the commit differ from what the user expects. Gives whether to go on. */
  private async prepareCommit(): Promise<boolean> {
    const status = this.git.status.value;
    if (status.kind !== "ready") return false;
    const ask = async (title: string, text: string, label: string) =>
      (await choose(title, text, [{ label, tone: "primary" }])) !== undefined;

    const unsaved = this.editors.copies.all.value
      .filter(({ dirty }) => dirty.value)
      .map(({ path }) => this.workspace.label(path));
    if (unsaved.length > 0) {
      const text = `The commit will not have the unsaved text in ${unsaved.slice(0, 5).join(", ")}.`;
      if (!(await ask("Commit without saving?", text, "Commit"))) return false;
    }
    if (status.top !== this.workspace.root) {
      const staged = await this.read(["-c", "diff.relative=false", "diff", "--cached", "--name-only", "-z"]).catch(
        (error: unknown) => void toast(explain(error)),
      );
      if (staged === undefined) return false;
      const outside = staged
        .split("\0")
        .filter((name) => name && !isWithin(join(status.top, name), this.workspace.root));
      const text = `${count(outside.length, "file")} outside this folder will be committed too: ${outside.slice(0, 5).join(", ")}.`;
      if (outside.length > 0 && !(await ask("Commit all that is staged?", text, "Commit"))) return false;
    }
    const { changes } = status;
    if (changes.length === 0 || changes.some(({ group }) => group !== "unstaged")) return true;
    const text = `Nothing here is staged. This stages ${count(changes.length, "file")} first.`;
    return (await ask("Commit all changes?", text, "Stage all and commit")) && this.stage(changes);
  }

  /** Gives a function that says why a change cannot be discarded from here, if so. */
  private obstacleFinder(): (change: Change) => string | undefined {
    const untracked = new Set(this.git.changes.value.filter(({ status }) => status === "U").map(({ path }) => path));
    const aboveUntracked = new Set([...untracked].flatMap(foldersAbove));
    return ({ path, status, isRepository }) => {
      const name = this.workspace.label(path);
      if (isRepository) return `${name} is a repository of its own. Open it to discard changes in it.`;
      if (path.includes("\ufffd")) return `The name of ${name} is not UTF-8. Use the terminal for it.`;
      // To restore a file, git deletes whatever has taken its place or its folder's.
      const isBlocked =
        status === "D" && (aboveUntracked.has(path) || foldersAbove(path).some((folder) => untracked.has(folder)));
      return isBlocked
        ? `Restoring ${name} would delete untracked files that are in its way. Move them first.`
        : undefined;
    };
  }

  /** The commands that apply `command` to these changes, with as many paths in each as a command line holds. */
  private onPaths(command: string[], changes: Change[], mayNameFolder = true): string[][] {
    // For a whole group, the folder also covers names that are not UTF-8, and what a list that was cut short lacks.
    const others = this.git.changes.value.filter(({ group }) => group === changes[0]?.group || group === "conflicts");
    const isWhole = changes.length === others.length && (changes.length > 1 || changes[0]?.path.includes("\ufffd"));
    if (mayNameFolder && isWhole && changes[0]?.group !== "conflicts") return [[...command, "--", "."]];

    const commands: string[][] = [];
    let room = 0;
    for (const path of pathsOf(changes)) {
      // Not `--literal-pathspecs`, which hooks would inherit.
      const pathspec = `:(literal)${relativeTo(this.workspace.root, path)}`;
      if (room <= 0) {
        commands.push([...command, "--"]);
        room = PATHS_CHARS;
      }
      commands.at(-1)?.push(pathspec);
      room -= pathspec.length + 3;
    }
    return commands;
  }

  /** The output of a command that changes nothing. Rejects with git's words. */
  private async read(command: string[]): Promise<string> {
    const { workspace } = this;
    const { stdout, stderr, exitCode } = await workspace.act("Ask git", (context) =>
      workspace.run([...GIT, ...command], context),
    );
    if (exitCode) throw new Error(stderr);
    return stdout;
  }

  /** Runs the commands in their turn, until one fails. Gives whether all succeeded. */
  private run(title: string, commands: string[][], canCancel = false): Promise<boolean> {
    const done = this.turn.then(async () => {
      const abort = new AbortController();
      this.failure.value = undefined;
      this.running.value = { title, cancel: canCancel ? () => abort.abort() : undefined };
      const words = await this.workspace
        .act(title, (context) => this.execute(commands, context), abort.signal)
        .catch((error: unknown) =>
          abort.signal.aborted ? "It was cancelled, and may have been done in part or whole." : explainChange(error),
        );
      if (words !== undefined) this.failure.value = { title, words };
      await this.git.refresh();
      this.running.value = undefined;
      return words === undefined;
    });
    this.turn = done;
    return done;
  }

  /** Gives the output of the first command that fails. A hook may print any amount, so only the end is kept. */
  private async execute(commands: string[][], context: Context): Promise<string | undefined> {
    for (const command of commands) {
      let words = "";
      const onOutput = (text: string) => {
        words = (words + text).slice(-SHOWN_CHARS);
      };
      const { exitCode } = await unwrap(
        this.workspace.env.exec(["git", ...command], { env: UNATTENDED, onOutput }, context),
      );
      if (exitCode !== 0) return withoutColours(words).trim() || `git ended with the exit code ${exitCode}.`;
    }
    return undefined;
  }
}

const linesOf = (output: string) => output.split("\n").filter(Boolean);

// biome-ignore lint/suspicious/noControlCharactersInRegex: hooks print colour codes, which begin with ESC.
const withoutColours = (text: string) => text.replace(/\x1b\[[\d;]*[A-Za-z]/g, "");

function foldersAbove(path: string): string[] {
  const parent = parentOf(path);
  return parent === path ? [] : [parent, ...foldersAbove(parent)];
}
