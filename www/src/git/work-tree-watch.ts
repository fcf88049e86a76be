/**
 * Notices changes anywhere in the work tree, for as long as a view of them shows. The page's other watcher covers only
 * open folders and files. A slow poll covers what no watcher reports: excluded folders, fetched commits, a new
 * repository, and a tree that is too large to watch.
 */
import { BACKGROUND_CONTEXT, withAbortSignal, withoutAbortSignal } from "@earendil-works/chord/context";
import { computed, effect, type ReadonlySignal, signal, untracked } from "@preact/signals";
import { withSlashes } from "../workspace/paths.ts";
import type { Workspace } from "../workspace/workspace.ts";

/** These can hold more folders than all the rest, and git rarely tracks them. */
const UNWATCHED = [".git", "node_modules", ".venv"];
const LEAST_POLL_MS = 3000;
/** The pause after a poll is this many times as long as the poll, so a large repository costs the host little. */
const POLL_PAUSE_FACTOR = 10;
const MOST_POLL_MS = 60_000;

interface Subject {
  isRepository: ReadonlySignal<boolean>;
  /** `paths` is empty if the watcher cannot say what has changed. */
  onChange(paths: string[]): void;
  poll(): Promise<void>;
}

export class WorkTreeWatch {
  private readonly holders = signal(0);

  constructor(
    private readonly workspace: Workspace,
    private readonly subject: Subject,
  ) {
    const active = computed(() => this.holders.value > 0 && workspace.link.value.status === "connected");
    effect(() => (active.value ? untracked(() => this.startPolling()) : undefined));
    effect(() => (active.value && subject.isRepository.value ? untracked(() => this.startWatching()) : undefined));
  }

  /** Watches until the function that it gives is called. */
  hold(): () => void {
    this.holders.value++;
    return () => void this.holders.value--;
  }

  private startWatching(): () => void {
    const { env, root, session } = this.workspace;
    const abort = new AbortController();
    const context = withAbortSignal(abort.signal, BACKGROUND_CONTEXT);
    const started = env.watch(
      [{ path: root, recursive: true, exclude: { names: UNWATCHED } }],
      (change) => {
        const paths = change.kind === "paths" ? change.paths : [];
        this.subject.onChange(paths.map((path) => withSlashes(path, session.windows)));
      },
      context,
    );
    // Something may have changed while the watcher started.
    void started.then(({ ok }) => ok && this.subject.onChange([]));
    return () => {
      abort.abort();
      void started.then((watcher) => watcher.ok && void watcher.value.stop(withoutAbortSignal(context)));
    };
  }

  private startPolling(): () => void {
    let [timer, stopped] = [0, false];
    const poll = async () => {
      const began = performance.now();
      if (!document.hidden) await this.subject.poll();
      const pauseMs = Math.min(MOST_POLL_MS, Math.max(LEAST_POLL_MS, POLL_PAUSE_FACTOR * (performance.now() - began)));
      if (!stopped) timer = window.setTimeout(poll, pauseMs);
    };
    void poll();
    return () => {
      stopped = true;
      clearTimeout(timer);
    };
  }
}
