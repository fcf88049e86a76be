/**
 * The stage: one copy of everything that a sandbox may show, made before the first trial.
 *
 * Being a copy, it is the same for every trial even if the checkout changes, and an unprivileged user can reach it
 * even if the checkout is in a private home.
 */
import { execFileSync } from "node:child_process";
import { chmodSync, cpSync, existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { build } from "esbuild";
import { removeDir, tempDir } from "../../support/folders.mjs";
import { DAEMON, RELAY, ROOT } from "../../support/paths.mjs";
import { digestOf, sha256 } from "../digest.ts";

/** Where things are, as the agent sees them. */
export const INSIDE = {
  home: "/home/agent",
  workspace: "/home/agent/project",
  runtime: "/opt/runtime",
  programs: "/opt/pi-env-web/bin",
  packages: "/node_modules",
  docs: "/opt/pi-env-web/docs",
  source: "/opt/pi-env-web/source",
};

/** A file of the checkout, as it was when the stage was made. */
export interface Original {
  path: string;
  size: number;
  digest: string;
}

export interface Stage extends Disposable {
  /** Holds `runtime`, `etc`, `programs`, `packages`, `docs` and `source`. */
  folder: string;
  judges: Original[];
  docs: Original[];
  /** For the plan. */
  digests: Record<string, string>;
}

/** Cases hold their judges and solutions, and the runner's tests quote them. */
const JUDGES = /^tests\/evals\/(cases\/|.*\.test\.mjs$)/;

/** What the package imports, directly or not. */
const PEERS = ["chord", "pi-durable", "pi-schema", "pi-telemetry"].map((name) => `@earendil-works/${name}`);

const ETC = {
  passwd: `agent:x:1000:1000::${INSIDE.home}:/bin/bash\n`,
  group: "agent:x:1000:\n",
  hosts: "127.0.0.1 localhost sandbox\n",
};

export async function createStage(): Promise<Stage> {
  const folder: string = tempDir("stage");
  const copy = (from: string, ...to: string[]) =>
    cpSync(from, join(folder, ...to), { recursive: true, dereference: true, filter: (path) => !path.endsWith(".map") });
  const copyPackage = (from: string, name: string) => {
    for (const part of ["package.json", "dist"]) copy(join(from, part), "packages", name, part);
  };

  copy(process.execPath, "runtime/node");
  const entryPoints = [join(import.meta.dirname, "../arms/local-server.ts")];
  await build({ entryPoints, bundle: true, platform: "node", outfile: join(folder, "runtime/local-server.cjs") });
  for (const name of ["etc", "docs"]) mkdirSync(join(folder, name));
  for (const [name, content] of Object.entries(ETC)) writeFileSync(join(folder, "etc", name), content);

  copy(RELAY, "programs/pi-env-relay");
  copy(DAEMON, "programs/pi-env");
  copyPackage(ROOT, "pi-env-web");
  for (const name of PEERS) copyPackage(join(ROOT, "node_modules", name), name);

  const files = checkoutFiles();
  const pages = files.filter(isPage);
  for (const page of pages) copy(join(ROOT, page), page);
  // What an agent reads goes to the model's provider, and an untracked file may be private.
  for (const file of listedByGit("--cached")) if (!JUDGES.test(file)) copy(join(ROOT, file), "source", file);
  openToAll(folder);

  const judges = files.filter((file) => JUDGES.test(file)).map((file) => describe(ROOT, file));
  const digestOfTree = (name: string) => digestOf(filesUnder(join(folder, name)).map((file) => digestAt(name, file)));
  const digestAt = (name: string, file: string) => [file, sha256(readFileSync(join(folder, name, file)))];
  return {
    folder,
    judges,
    docs: pages.map((page) => describe(folder, page)),
    digests: {
      ...Object.fromEntries(["programs", "packages", "docs", "source"].map((name) => [name, digestOfTree(name)])),
      judges: digestOf(judges.map((judge) => judge.digest)),
    },
    [Symbol.dispose]: () => removeDir(folder),
  };
}

/** The files of the checkout that git does not ignore, relative to its root. */
export function checkoutFiles(): string[] {
  return listedByGit("--cached", "--others", "--exclude-standard");
}

function listedByGit(...flags: string[]): string[] {
  const files = execFileSync("git", ["ls-files", "-z", ...flags], { cwd: ROOT, encoding: "utf8" }).split("\0");
  return files.filter((file) => file !== "" && existsSync(join(ROOT, file))).sort();
}

export function isPage(file: string): boolean {
  return file.startsWith("docs/") && file.endsWith(".md");
}

function describe(base: string, file: string): Original {
  const content = readFileSync(join(base, file));
  return { path: join(ROOT, file), size: content.length, digest: sha256(content) };
}

function filesUnder(folder: string): string[] {
  const entries = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  return entries.map((entry) => relative(folder, join(entry.parentPath, entry.name))).sort();
}

/** Whatever the umask was. */
function openToAll(folder: string): void {
  for (const name of readdirSync(folder, { recursive: true, encoding: "utf8" })) {
    const path = join(folder, name);
    chmodSync(path, statSync(path).mode & 0o100 ? 0o755 : 0o644);
  }
}
