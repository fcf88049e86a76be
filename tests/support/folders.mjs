import { chmodSync, existsSync, mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";

const folders = new Set();

/** A fresh folder that every user can enter. It is removed when this process exits, if not before. */
export function tempDir(name = "test") {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), `pi-${name}-`)));
  chmodSync(folder, 0o755);
  folders.add(folder);
  return folder;
}

export function removeDir(folder) {
  for (const home of [folder, join(folder, "home")]) endJobsOfIde(join(home, ".pi"));
  rmSync(folder, { recursive: true, force: true, maxRetries: 10 });
  folders.delete(folder);
}

/** The IDE's terminals and its agent's commands outlive the page, the relay and sshd. */
function endJobsOfIde(folder) {
  if (!existsSync(folder) || !statSync(folder).isDirectory()) return;
  for (const path of readdirSync(folder, { recursive: true }).filter((path) => path.endsWith("/started.json"))) {
    const job = dirname(join(folder, path));
    try {
      if (!/^(ide|bash)-/.test(JSON.parse(readFileSync(join(job, "job.json"), "utf8")).name)) continue;
      const { pid } = JSON.parse(readFileSync(join(job, "started.json"), "utf8"));
      const holder = Number(readFileSync(`/proc/${pid}/status`, "utf8").match(/^PPid:\s+(\d+)/m)[1]);
      // A holder works in its job's folder, which rules out a pid that has been used again.
      if (realpathSync(`/proc/${holder}/cwd`) !== job) continue;
      // Either would write a file if it saw the other end: the holder its record, and the shell its history.
      process.kill(holder, "SIGSTOP");
      for (const target of [-pid, holder]) process.kill(target, "SIGKILL");
    } catch {
      // The job has ended.
    }
  }
}

process.on("exit", () => {
  for (const folder of folders) removeDir(folder);
});
