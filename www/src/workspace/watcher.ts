/**
 * One remote watcher over just what the page shows. Watching the whole tree would fail on a home folder, and one
 * watcher for each path would use up the host's inotify instances.
 */
import { BACKGROUND_CONTEXT } from "@earendil-works/chord/context";
import type { FileChange, FileWatcher } from "@earendil-works/pi-durable/env";
import { computed, effect, signal } from "@preact/signals";
import { explain, unwrap } from "./errors.ts";
import { withSlashes } from "./paths.ts";
import { coalesce } from "./timing.ts";
import type { Workspace } from "./workspace.ts";

export interface Follower {
  /** Files and folders to watch; may read signals. */
  paths(): string[];
  /** Something at or below these paths may have changed. */
  changed(paths: string[]): void;
  /** These are watched from now on, and may have changed since they were read. */
  covered(paths: string[]): void;
}

export class Watcher {
  /** Why changes are not followed. */
  readonly problem = signal<string>();
  private current?: FileWatcher;
  private watched = new Set<string>();
  private readonly wanted = computed(() => new Set(this.followers.flatMap((follower) => follower.paths())));

  constructor(
    private readonly workspace: Workspace,
    private readonly followers: Follower[],
  ) {
    effect(() => {
      if (this.wanted.value && workspace.link.value.status === "connected") void this.update();
    });
  }

  /** Reads everything again, and retries a watcher that failed. */
  refresh(): void {
    for (const follower of this.followers) follower.changed([this.workspace.root, ...follower.paths()]);
    void this.update();
  }

  private readonly update = coalesce(async () => {
    const { workspace, watched } = this;
    const wanted = this.wanted.peek();
    if (wanted.size === watched.size && [...wanted].every((path) => watched.has(path))) return;
    try {
      const targets = [...wanted].map((path) => ({ path }));
      const next = await workspace.act("Watch for changes", (context) =>
        unwrap(workspace.env.watch(targets, (change) => this.handle(change), context)),
      );
      // Only now, so that no moment goes unwatched.
      void this.current?.stop(BACKGROUND_CONTEXT);
      this.current = next;
      this.watched = wanted;
      this.problem.value = undefined;
      for (const follower of this.followers) follower.covered(follower.paths().filter((path) => !watched.has(path)));
    } catch (error) {
      this.problem.value = explain(error);
    }
  });

  private handle(change: FileChange): void {
    if (change.kind === "overflow") this.refresh();
    else if (change.kind === "paths") {
      const paths = change.paths.map((path) => withSlashes(path, this.workspace.session.windows));
      for (const follower of this.followers) follower.changed(paths);
    } else {
      this.watched = new Set();
      this.problem.value = explain(change.error);
    }
  }
}
