/** The paths of the workspace's files. The last list serves while a new one is on its way. */
import { computed, signal } from "@preact/signals";
import fuzzysort from "fuzzysort";
import { count } from "../ui/format.ts";
import { explain, unwrap } from "../workspace/errors.ts";
import { coalesce } from "../workspace/timing.ts";
import type { Workspace } from "../workspace/workspace.ts";

const BOUNDS = { maxEntries: 200_000, maxBytes: 15 << 20, exclude: ["node_modules"] };

export const LISTING = "Listing files…";

export class FileIndex {
  readonly paths = signal<string[]>();
  readonly note = signal<string | undefined>(LISTING);
  /** Whether a new list is on its way. */
  readonly listing = signal(false);
  readonly searchable = computed(() => fuzzysort.snapshot(this.paths.value ?? []));

  constructor(private readonly workspace: Workspace) {}

  readonly refresh = coalesce(async () => {
    const { env, root } = this.workspace;
    this.listing.value = true;
    try {
      const listing = await this.workspace.act("List all files", (context) =>
        unwrap(env.listFiles(root, BOUNDS, context)),
      );
      this.paths.value = listing.entries.filter(({ kind }) => kind !== "directory").map(({ path }) => path);
      this.note.value = listing.truncated
        ? `Only the first ${count(this.paths.value.length, "file")} are listed. Open a smaller folder to reach the rest.`
        : undefined;
    } catch (error) {
      this.note.value = `Cannot list the files. ${explain(error)}`;
    }
    this.listing.value = false;
  });
}
