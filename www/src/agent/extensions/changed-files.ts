/**
 * Finds out which files a run has changed. Writes and edits name their file. For commands it compares git's status
 * before and after, so outside a repository their changes stay unknown, and what the user changes meanwhile counts too.
 */
import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
import { defineEntry, defineExtension, hook, ToolTask } from "@earendil-works/pi-durable";
import { GIT, parseStatus, STATUS_COMMAND } from "../../git/status.ts";
import { join, parentOf, withSlashes } from "../../workspace/paths.ts";
import type { Workspace } from "../../workspace/workspace.ts";
import { pathOfCall } from "../tool-arguments.ts";
import { EDITING_TOOLS } from "./approvals.ts";

/** `isComplete` is false if commands ran whose changes could not be seen. */
export const ChangedFilesEntry = defineEntry<{ paths: string[]; isComplete: boolean }>("ide.changed-files");

const COMMAND_TOOLS = ["bash", "background"];
const MOST_FILES = 1000;

/** The commit, and the size and time of each file that differs from it. */
interface Snapshot {
  top: string;
  commit: string;
  versions: Map<string, string>;
}

export class ChangedFiles {
  private written = new Set<string>();
  private before?: Promise<Snapshot | undefined>;
  /** The run began on another page, which has what it noted. */
  private hasMissedStart = false;

  constructor(private readonly workspace: Workspace) {}

  /** Install it after the approvals, so that it sees only calls that run. */
  readonly extension = defineExtension({
    name: "ide.changed-files",
    hooks: [
      hook(ToolTask, {
        beforeTool: async ({ name }) => {
          if (COMMAND_TOOLS.includes(name)) this.before ??= this.snapshot();
          await this.before;
          return undefined;
        },
        afterTool: async (call, result) => {
          if (result.isError || !EDITING_TOOLS.includes(call.name)) return undefined;
          const path = await this.workspace.env.absolutePath(pathOfCall(call), context);
          if (path.ok) this.written.add(withSlashes(path.value, this.workspace.session.windows));
          return undefined;
        },
      }),
    ],
  });

  joinRun(): void {
    this.hasMissedStart = true;
  }

  /** What has changed since the last call, or undefined if there is nothing to tell. */
  async take(): Promise<{ paths: string[]; isComplete: boolean } | undefined> {
    const { written, before, hasMissedStart } = this;
    [this.written, this.before, this.hasMissedStart] = [new Set(), undefined, false];
    const byCommands = before ? await this.changesSince(await before).catch(() => undefined) : [];
    const paths = [...new Set([...written, ...(byCommands ?? [])])].sort();
    const isComplete = byCommands !== undefined && !hasMissedStart && paths.length <= MOST_FILES;
    return paths.length > 0 ? { paths: paths.slice(0, MOST_FILES), isComplete } : undefined;
  }

  private async changesSince(before: Snapshot | undefined): Promise<string[] | undefined> {
    const after = before && (await this.snapshot());
    if (!before || !after) return undefined;
    const paths = [...before.versions.keys(), ...after.versions.keys()];
    if (before.commit !== after.commit) {
      const argv = [...GIT, "diff", "--name-only", "--no-renames", "-z", before.commit, after.commit, "--", "."];
      const { stdout } = await this.workspace.run(argv, context);
      paths.push(...stdout.split("\0").flatMap((name) => (name ? [join(after.top, name)] : [])));
    }
    // A file that was only committed has left the status, and is the same as before.
    const now = await this.versionsOf([...new Set(paths)].filter((path) => before.versions.has(path)));
    return paths.filter((path) => !before.versions.has(path) || before.versions.get(path) !== now.get(path));
  }

  private async snapshot(): Promise<Snapshot | undefined> {
    const { workspace } = this;
    const run = (argv: string[]) => workspace.run(argv, context).catch(() => undefined);
    const [where, status] = await Promise.all([run([...GIT, "rev-parse", "--show-cdup"]), run(STATUS_COMMAND)]);
    if (where?.exitCode !== 0 || status?.exitCode !== 0) return undefined;
    const top = (where.stdout.match(/\.\./g) ?? []).reduce<string>(parentOf, workspace.root);
    const paths = parseStatus(status.stdout, top).changes.flatMap(({ path, from }) => (from ? [path, from] : [path]));
    if (paths.length > MOST_FILES) return undefined;
    const commit = /^# branch\.oid (\S+?)\0/.exec(status.stdout)?.[1] ?? "";
    return { top, commit, versions: await this.versionsOf(paths) };
  }

  private async versionsOf(paths: string[]): Promise<Map<string, string>> {
    const versionOf = async (path: string) => {
      const info = await this.workspace.env.fileInfo(path, context);
      return [path, info.ok ? `${info.value.size} ${info.value.mtimeMs}` : "missing"] as const;
    };
    return new Map(await Promise.all(paths.map(versionOf)));
  }
}
