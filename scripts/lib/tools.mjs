// Getting tools: the system's if it has them, else installed, else a stop with the one command to run.
import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline/promises";
import { findTool } from "./catalog.mjs";
import { ROOT, TOOLS } from "./paths.mjs";
import { announce, run, Stop, which } from "./shell.mjs";

/** @typedef {import("./catalog.mjs").Tool & {name: string, programs: string[]}} Wanted */

/**
 * Those of these tools that are not there yet. Throws a `Stop` that says how to get any that we cannot install.
 * @param {string[]} names
 */
export function missingTools(names) {
  if (!which("cargo")) throw new Stop("Rust is not installed; get it from https://rustup.rs and run this again");
  const missing = [...new Set(names)].map(describe).filter((tool) => !isPresent(tool));
  refuse(missing.filter((tool) => !installerOf(tool) && !(tool.apt && mayUseApt())));
  return missing;
}

/**
 * Puts these tools of the catalog on PATH, or throws a `Stop` that says how to get them.
 * @param {string[]} names
 */
export async function ensureTools(names) {
  const missing = missingTools(names);
  const packaged = missing.filter((tool) => tool.apt && mayUseApt());
  if (packaged.length > 0) await installWithApt(packaged);
  for (const tool of missing.filter((tool) => !isPresent(tool))) {
    announce(`Installing ${tool.name}`);
    await installerOf(tool)?.();
  }
  refuse(missing.filter((tool) => !isPresent(tool)));
}

/**
 * Runs `npm ci` in a folder unless what is installed there is what its lock file names.
 * @param {string} [folder]
 */
export async function ensurePackages(folder = ROOT) {
  /** @type {(path: string) => Record<string, {version?: string, optional?: boolean}>} */
  const packagesIn = (path) => (existsSync(path) ? JSON.parse(readFileSync(path, "utf8")).packages : {});
  const installed = packagesIn(join(folder, "node_modules/.package-lock.json"));
  const wanted = Object.entries(packagesIn(join(folder, "package-lock.json")));
  if (wanted.every(([path, { version, optional }]) => !path || optional || installed[path]?.version === version))
    return;

  announce(`Installing the npm packages of ${folder}`);
  // The root's own `prepare` script would start a second build.
  const scripts = folder === ROOT ? ["--ignore-scripts"] : [];
  await run("npm", ["ci", "--include=dev", "--no-audit", "--no-fund", "--loglevel=error", ...scripts], { cwd: folder });
}

/**
 * @param {string} name
 * @returns {Wanted}
 */
function describe(name) {
  const tool = findTool(name);
  if (!tool) throw new Stop(`no tool is named "${name}"; add it to scripts/lib/catalog.mjs`);
  return { name, programs: [name], ...tool };
}

/** @param {Wanted} tool */
function isPresent(tool) {
  return tool.present ? tool.present() : tool.programs.every((program) => which(program));
}

/** @param {Wanted[]} tools */
function aptPackages(tools) {
  return [...new Set(tools.flatMap((tool) => tool.apt?.split(" ") ?? []))];
}

const IS_ROOT = process.getuid?.() === 0;

/** Only root changes the system unasked. Anyone else is asked on the terminal, or has said yes with this variable. */
const HAS_AGREED = process.env.PI_ENV_INSTALL_PACKAGES === "yes";

function mayUseApt() {
  return !!which("apt-get") && (IS_ROOT || (!!which("sudo") && (HAS_AGREED || process.stdin.isTTY)));
}

/** @param {Wanted[]} tools */
async function installWithApt(tools) {
  const packages = aptPackages(tools);
  if (!IS_ROOT && !HAS_AGREED) {
    const terminal = createInterface({ input: process.stdin, output: process.stderr });
    const answer = await terminal.question(`Install ${packages.join(", ")} with sudo apt-get? [y/N] `);
    terminal.close();
    if (!/^y/i.test(answer)) refuse(tools);
  }
  announce(`Installing ${packages.join(", ")} with apt-get`);
  const script = join(ROOT, "scripts/install-packages.sh");
  await (IS_ROOT ? run("sh", [script, ...packages]) : run("sudo", ["sh", script, ...packages]));
}

/**
 * A way to install a tool that needs no privileges.
 * @param {Wanted} tool
 * @returns {(() => Promise<void>) | undefined}
 */
function installerOf(tool) {
  const { rustup, npm, conda, cargo, pip } = tool;
  if (rustup && which("rustup")) return () => run("rustup", rustup.split(" "));
  if (npm) return () => installWithNpm(npm);
  if (conda && which("micromamba")) {
    return async () => {
      const prefix = join(TOOLS, "conda", tool.name);
      const env = { MAMBA_ROOT_PREFIX: join(TOOLS, "mamba") };
      await run("micromamba", ["create", "-y", "-q", "-p", prefix, "-c", "conda-forge", ...conda.split(" ")], { env });
      link(tool, prefix);
    };
  }
  // Unoptimised, a tool compiles in half the time and is still quick enough.
  if (cargo) return () => run("cargo", ["install", "--debug", "--locked", "--force", "--root", TOOLS, cargo]);
  if (pip && which("python3")) {
    return async () => {
      const prefix = join(TOOLS, "py");
      await run("python3", ["-m", "venv", prefix]);
      await run(join(prefix, "bin/pip"), ["install", "-q", ...pip.split(" ")]);
      link(tool, prefix);
    };
  }
  return undefined;
}

/** @param {string} spec */
async function installWithNpm(spec) {
  const cwd = join(TOOLS, "js");
  mkdirSync(cwd, { recursive: true });
  // The package `node` fetches its binary in an install script.
  writeFileSync(join(cwd, "package.json"), JSON.stringify({ private: true, allowScripts: { [spec]: true } }));
  await run("npm", ["install", "--prefix", cwd, "--no-audit", "--no-fund", "--ignore-scripts=false", spec], { cwd });
}

/**
 * Only the tool's own programs go on PATH, and not all that came with them.
 * @param {Wanted} tool
 * @param {string} prefix
 */
function link(tool, prefix) {
  mkdirSync(join(TOOLS, "bin"), { recursive: true });
  for (const program of tool.programs) {
    rmSync(join(TOOLS, "bin", program), { force: true });
    symlinkSync(join(prefix, "bin", program), join(TOOLS, "bin", program));
  }
}

/** @param {Wanted[]} tools */
function refuse(tools) {
  if (tools.length === 0) return;
  const packages = aptPackages(tools);
  const others = tools.filter((tool) => !tool.apt).map((tool) => tool.name);
  const lines = [`missing, and not installable from here: ${tools.map((tool) => tool.name).join(", ")}`];
  if (packages.length > 0) lines.push("On Debian, run:", `  sudo apt-get install ${packages.join(" ")}`);
  if (others.length > 0) lines.push(`Put ${others.join(" and ")} on PATH, or micromamba for us to install with.`);
  throw new Stop(lines.join("\n"));
}
