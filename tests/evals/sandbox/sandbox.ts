/**
 * A fresh home, and a shell that runs there as an unprivileged user under bubblewrap.
 *
 * That user is `nobody` if the runner is root, and otherwise the runner's own, so no account has to be made. What keeps
 * it from the checkout and the real home is that they are not mounted. It has no network but a loopback of its own,
 * sees no other process and inherits no variable, so the model's key is out of its reach.
 */
import { spawn } from "node:child_process";
import { chownSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { removeDir, tempDir } from "../../support/folders.mjs";
import { ROOT } from "../../support/paths.mjs";
import { which } from "../../support/processes.mjs";
import type { Finished, Mount } from "../case.ts";
import { INSIDE, type Stage } from "./stage.ts";

export interface Sandbox extends AsyncDisposable {
  /** A program that takes a shell's arguments. Each start is a sandbox of its own, and all that it ran ends with it. */
  shell: string;
  /** The home, as the runner sees it. */
  home: string;
  mounts: Mount[];
  run(command: string, input?: string): Promise<Finished>;
}

const NOBODY = 65534;
const RUN_LIMIT_MS = 120_000;
const OUTPUT_LIMIT_CHARS = 16 << 20;

const SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache"];

const STAGED: Record<Mount, (keyof typeof INSIDE)[]> = {
  product: ["programs", "packages"],
  docs: ["docs"],
  source: ["source"],
};

export function createSandbox(stage: Stage, mounts: Mount[], files: Record<string, string>): Sandbox {
  const folder: string = tempDir("trial");
  const [home, shell] = [join(folder, "home"), join(folder, "shell")];
  for (const name of ["home/project", "tmp"]) mkdirSync(join(folder, name), { recursive: true, mode: 0o700 });
  for (const [name, content] of Object.entries(files)) {
    const path = join(home, "project", name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content, { mode: content.startsWith("#!") ? 0o755 : 0o644 });
  }

  const isRoot = process.getuid?.() === 0;
  if (isRoot) {
    const names = readdirSync(folder, { recursive: true, encoding: "utf8" });
    for (const name of names) chownSync(join(folder, name), NOBODY, NOBODY);
  }
  const command = [
    // bubblewrap stays as process 1, whose variables can be read in /proc, so its own --clearenv comes too late.
    ...[which("env"), "-i"],
    ...(isRoot ? [which("setpriv"), `--reuid=${NOBODY}`, `--regid=${NOBODY}`, "--clear-groups"] : []),
    ...[which("bwrap"), ...bubblewrapOptions(stage, folder, mounts), "/bin/bash", "--norc"],
  ];
  writeFileSync(shell, `#!/bin/sh\nexec ${command.map(quote).join(" ")} "$@"\n`, { mode: 0o700 });

  const run = (line: string, input = "") => runIn(shell, line, input);
  return {
    shell,
    home,
    mounts,
    run,
    async [Symbol.asyncDispose]() {
      // Only root can remove a folder that the agent made read-only.
      if (!isRoot) await run("chmod -R u+rwX ~ /tmp");
      removeDir(folder);
    },
  };
}

function bubblewrapOptions(stage: Stage, folder: string, mounts: Mount[]): string[] {
  const variables = {
    HOME: INSIDE.home,
    USER: "agent",
    SHELL: "/bin/bash",
    LANG: "C.UTF-8",
    PATH: [INSIDE.runtime, INSIDE.programs, "/usr/local/bin", "/usr/bin", "/bin"].join(":"),
  };
  const staged = ["runtime" as const, ...mounts.flatMap((mount) => STAGED[mount])];
  return [
    ["--unshare-all", "--unshare-user", "--die-with-parent", "--new-session"],
    ["--uid", "1000", "--gid", "1000", "--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"],
    ...SYSTEM.map((path) => ["--ro-bind-try", path, path]),
    // Images often keep a checkout in /usr/src.
    ROOT.startsWith("/usr/") ? ["--tmpfs", ROOT] : [],
    ...readdirSync(join(stage.folder, "etc")).map((name) => [
      "--ro-bind",
      join(stage.folder, "etc", name),
      `/etc/${name}`,
    ]),
    ...staged.map((name) => ["--ro-bind", join(stage.folder, name), INSIDE[name]]),
    ["--bind", join(folder, "home"), INSIDE.home, "--bind", join(folder, "tmp"), "/tmp"],
    ...Object.entries(variables).map((variable) => ["--setenv", ...variable]),
    ["--remount-ro", "/", "--chdir", INSIDE.workspace],
  ].flat();
}

/** What a judge runs is the agent's code, which may never end or never stop printing. */
function runIn(shell: string, command: string, input: string): Promise<Finished> {
  const child = spawn(shell, ["-c", command], { timeout: RUN_LIMIT_MS, killSignal: "SIGKILL" });
  const output = { stdout: "", stderr: "" };
  for (const stream of ["stdout", "stderr"] as const) {
    child[stream].setEncoding("utf8").on("data", (text: string) => {
      if (output[stream].length > OUTPUT_LIMIT_CHARS) child.kill("SIGKILL");
      else output[stream] += text;
    });
  }
  // A command may end without reading its input.
  child.stdin.on("error", () => {}).end(input);
  return new Promise((resolve, reject) => {
    child.on("error", reject).on("close", (code) => resolve({ code: code ?? undefined, ...output }));
  });
}

/** One word for a POSIX shell. */
export function quote(word: string): string {
  return `'${word.replaceAll("'", `'\\''`)}'`;
}
