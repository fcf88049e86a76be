/** Uploads and downloads, each with progress and cancel. */
import type { Context } from "@earendil-works/chord/context";
import { type Signal, signal } from "@preact/signals";
import { choose } from "../ui/dialog.tsx";
import { bytes, count } from "../ui/format.ts";
import { toast } from "../ui/toast.tsx";
import { explainChange, unwrap } from "../workspace/errors.ts";
import { baseName, join, parentOf, visible } from "../workspace/paths.ts";
import { readPieces } from "../workspace/reading.ts";
import type { Workspace } from "../workspace/workspace.ts";
import type { Picked } from "./picked.ts";

/** A file that goes up is held in memory. One that comes down is a Blob, which browsers may keep on disk. */
const UPLOAD_BYTES = 256 << 20;
const DOWNLOAD_BYTES = 2 ** 31;
/** Enough to hide the round trips of small files. A large one goes alone. */
const PARALLEL_FILES = 8;
const SMALL_FILE_BYTES = 4 << 20;

export interface Transfer {
  id: number;
  title: string;
  done: Signal<number>;
  total: Signal<number>;
  cancel(): void;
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

    await this.track("Upload", what, async ({ done, total }, context) => {
      const large = picked.find(({ file }) => file && file.size > UPLOAD_BYTES);
      if (large) throw new Error(`${visible(large.path)} is over the limit of ${bytes(UPLOAD_BYTES)}; use scp for it`);
      total.value = picked.reduce((sum, { file }) => sum + (file?.size ?? 0), 0);

      const exists = await Promise.all(tops.map((name) => unwrap(env.exists(join(folder, name), context))));
      const taken = tops.filter((_, index) => exists[index]).map(visible);
      if (taken.length > 0) {
        const title = `Replace ${taken.length === 1 ? taken[0] : count(taken.length, "item")}?`;
        const text = `${this.workspace.label(folder)} already has ${taken.slice(0, 5).join(", ")}. Files of the same name will be replaced.`;
        if (!(await choose(title, text, [{ label: "Replace", tone: "danger" }]))) return;
      }

      const send = async ({ path, file }: Picked) => {
        const to = join(folder, path);
        if (!file) return unwrap(env.createDir(to, { recursive: true }, context));
        if (path.includes("/")) await unwrap(env.createDir(parentOf(to), { recursive: true }, context));
        let counted = 0;
        const onProgress = (sent: number) => {
          done.value += sent - counted;
          counted = sent;
        };
        await unwrap(env.saveFile(to, new Uint8Array(await file.arrayBuffer()), { onProgress }, context));
        onProgress(file.size);
      };
      const isSmall = ({ file }: Picked) => (file?.size ?? 0) <= SMALL_FILE_BYTES;
      const small = picked.filter(isSmall).values();
      await Promise.all(
        Array.from({ length: PARALLEL_FILES }, async () => {
          for (const item of small) await send(item);
        }),
      );
      for (const item of picked) if (!isSmall(item)) await send(item);
      toast(`Uploaded ${what}`, "info");
    });
  }

  async download(path: string): Promise<void> {
    await this.track("Download", visible(baseName(path)), async ({ done, total }, context) => {
      const parts: Blob[] = [];
      await readPieces(this.workspace.env, path, context, {
        accept({ size }) {
          if (size > DOWNLOAD_BYTES)
            throw new Error(`It is over the limit of ${bytes(DOWNLOAD_BYTES)}; use scp for it`);
          total.value = size;
          return true;
        },
        take(piece) {
          parts.push(new Blob([piece]));
          done.value += piece.length;
          return true;
        },
      });
      const href = URL.createObjectURL(new Blob(parts, { type: "application/octet-stream" }));
      Object.assign(document.createElement("a"), { href, download: baseName(path) }).click();
      // The browser reads it only once the user has said where it goes.
      setTimeout(() => URL.revokeObjectURL(href), 300_000);
    });
  }

  private async track(verb: string, what: string, move: (transfer: Transfer, context: Context) => Promise<void>) {
    const abort = new AbortController();
    const title = `${verb} ${what}`;
    const transfer = { id: ++this.serial, title, done: signal(0), total: signal(0), cancel: () => abort.abort() };
    this.running.value = [...this.running.value, transfer];
    try {
      await this.workspace.act(title, (context) => move(transfer, context), abort.signal);
    } catch (error) {
      if (!abort.signal.aborted) toast(`Cannot ${verb.toLowerCase()} ${what}. ${explainChange(error)}`);
      else if (verb === "Upload") toast("Cancelled. A file that was already sent whole may have been stored.", "info");
      abort.abort();
    }
    this.running.value = this.running.value.filter((other) => other !== transfer);
  }
}
