import { chmodSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const folders = new Set();

/** A fresh folder that every user can enter. It is removed when this process exits, if not before. */
export function tempDir(name = "test") {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), `pi-${name}-`)));
  chmodSync(folder, 0o755);
  folders.add(folder);
  return folder;
}

export function removeDir(folder) {
  rmSync(folder, { recursive: true, force: true, maxRetries: 10 });
  folders.delete(folder);
}

process.on("exit", () => {
  for (const folder of folders) removeDir(folder);
});
