/** Uploads and downloads, each with progress and cancel. */
import type { Context } from "@earendil-works/chord/context";
import { type Signal, signal } from "@preact/signals";
import { choose } from "../ui/dialog.tsx";
import { bytes, count } from "../ui/format.ts";
import { toast } from "../ui/toast.tsx";
import { explainChange, unwrap } from "../workspace/errors.ts";
import { baseName, join, visible } from "../workspace/paths.ts";
import { readBlob } from "../workspace/reading.ts";
import { coalesce } from "../workspace/timing.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { sendInBatches } from "./batches.ts";
import type { Picked } from "./picked.ts";

/** A file that goes up is held in memory. One that comes down is a Blob, which browsers may keep on disk. */
const UPLOAD_BYTES = 256 << 20;
const DOWNLOAD_BYTES = 2 ** 31;
/** Progress is drawn this often at most, since drawing it for each of many small files takes longer than sending them. */
const REDRAW_MS = 100;

export interface Transfer {
  id: number;
  title: string;
  done: Signal<number>;
  total: Signal<number>;
  cancel(): void;
}

/** How a transfer reports, in bytes. */
interface Progress {
  total: Signal<number>;
  advance(bytes: number): void;
}

export class Transfers {
  readonly running = signal<Transfer[]>([]);
  private serial = 0;

  constructor(private readonly workspace: Workspace) {}

  async upload(folder: string, picked: Picked[]): Promise<void> {
    const { env } = this.workspace;
    const tops = [...new Set(picked.map(({ path }) => path.split("/")[0] ?? path))];
    if (tops.length === 0) return;
    const what = tops.length === 1 ? visible(tops[0] ?? "") : count(tops.length, "item");

    await this.track("Upload", what, async ({ total, advance }, context) => {
      // The browser asks its disk for each size in turn, so the host is asked meanwhile.
      const asking = tops.map((name) => env.exists(join(folder, name), context));
      const large = picked.find(({ file }) => file && file.size > UPLOAD_BYTES);
      if (large) throw new Error(`${visible(large.path)} is over the limit of ${bytes(UPLOAD_BYTES)}; use scp for it`);
      total.value = picked.reduce((sum, { file }) => sum + (file?.size ?? 0), 0);

      const exists = await Promise.all(asking.map(unwrap));
      const taken = tops.filter((_, index) => exists[index]).map(visible);
      if (taken.length > 0) {
        const title = `Replace ${taken.length === 1 ? taken[0] : count(taken.length, "item")}?`;
        const text = `${this.workspace.label(folder)} already has ${taken.slice(0, 5).join(", ")}. Files of the same name will be replaced.`;
        if (!(await choose(title, text, [{ label: "Replace", tone: "danger" }]))) return;
      }

      const send = async ({ path, file }: Picked, content: Uint8Array) => {
        const to = join(folder, path);
        if (!file) return unwrap(env.createDir(to, { recursive: true }, context));
        let counted = 0;
        const onProgress = (sent: number) => {
          advance(sent - counted);
          counted = sent;
        };
        // It makes the file's folders too.
        await unwrap(env.saveFile(to, content, { onProgress }, context));
        onProgress(file.size);
      };
      await sendInBatches(picked, send);
      toast(`Uploaded ${what}`, "info");
    });
  }

  async download(path: string): Promise<void> {
    await this.track("Download", visible(baseName(path)), async (progress, context) => {
      const expect = (size: number) => {
        checkDownloadSize(size);
        progress.total.value = size;
      };
      offer(await readBlob(this.workspace.env, path, context, progress.advance, expect), baseName(path));
    });
  }

  /** As a zip file. It needs only the grant `read`, and no program on the host. */
  async downloadFolder(path: string): Promise<void> {
    const { env } = this.workspace;
    await this.track("Download", visible(baseName(path)), async ({ total, advance }, context) => {
      const { listFolder, zipOf } = await import("./zip.ts");
      const { entries, leftOut } = await listFolder(env, path, context, (size) => {
        checkDownloadSize(size);
        total.value = size;
      });
      offer(await zipOf(env, path, entries, context, advance), `${baseName(path)}.zip`);
      const names = leftOut
        .slice(0, 5)
        .map((each) => this.workspace.label(each))
        .join(", ");
      if (names)
        toast(
          `The zip has no symbolic links and no names that are not UTF-8. It lacks ${count(leftOut.length, "item")}: ${names}.`,
        );
    });
  }

  private async track(verb: string, what: string, move: (progress: Progress, context: Context) => Promise<void>) {
    const abort = new AbortController();
    const title = `${verb} ${what}`;
    const transfer = { id: ++this.serial, title, done: signal(0), total: signal(0), cancel: () => abort.abort() };
    this.running.value = [...this.running.value, transfer];
    let doneBytes = 0;
    const redraw = coalesce(async () => {
      transfer.done.value = doneBytes;
    }, REDRAW_MS);
    const advance = (moved: number) => {
      doneBytes += moved;
      void redraw();
    };
    try {
      await this.workspace.act(title, (context) => move({ total: transfer.total, advance }, context), abort.signal);
    } catch (error) {
      if (!abort.signal.aborted) toast(`Cannot ${verb.toLowerCase()} ${what}. ${explainChange(error)}`);
      else if (verb === "Upload") toast("Cancelled. A file that was already sent whole may have been stored.", "info");
      abort.abort();
    }
    this.running.value = this.running.value.filter((other) => other !== transfer);
  }
}

function checkDownloadSize(size: number): void {
  if (size > DOWNLOAD_BYTES) throw new Error(`It is over the limit of ${bytes(DOWNLOAD_BYTES)}; use scp for it`);
}

/** Has the browser save `blob` as a download. */
function offer(blob: Blob, name: string): void {
  const href = URL.createObjectURL(new Blob([blob], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  // The browser reads it only once the user has said where it goes.
  setTimeout(() => URL.revokeObjectURL(href), 300_000);
}
