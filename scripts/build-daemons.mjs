// npm run build:daemons [-- PLATFORM... --check --out FOLDER]: the daemons that a relay deploys to other machines.
import { copyFileSync, mkdirSync, mkdtempSync, renameSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { RELEASE, TARGET } from "./lib/paths.mjs";
import { daemonFile, PLATFORMS, platformNamed, recipeFor } from "./lib/platforms.mjs";
import { announce, capture, main, run, Stop, USER_ENV } from "./lib/shell.mjs";
import { ensureTools, missingTools } from "./lib/tools.mjs";

/** @typedef {import("./lib/platforms.mjs").Platform} Platform */
/** @typedef {import("./lib/platforms.mjs").Recipe} Recipe */

/**
 * Needs no linker, and so works for every platform on every machine.
 * @param {Platform[]} platforms
 */
async function check(platforms) {
  const triples = platforms.map((platform) => PLATFORMS[platform]);
  await ensureTools(["cc", "clippy", ...triples.map((triple) => `rust:${triple}`)]);
  announce(`Checking the daemon for ${platforms.join(", ")}`);
  const targets = triples.flatMap((triple) => ["--target", triple]);
  await run("cargo", ["clippy", "-p", "pi-env", "--locked", ...targets, "--", "-D", "warnings"]);
}

/** Has the linker merge equal functions, and pack the 200 KB of relocations that Unicode's tables need. */
function sizeFlags() {
  // Rust's copy of musl reads packed relocations since 1.93.
  const readsPacked = Number(capture("rustc", ["--version"])?.split(".")[1]) >= 93;
  return `-C link-arg=--icf=all${readsPacked ? " -C link-arg=--pack-dyn-relocs=relr" : ""}`;
}

/**
 * @param {Platform} platform
 * @param {Recipe} recipe
 * @param {string} out
 */
async function link(platform, { triple, tools, command, linker, features }, out) {
  await ensureTools(["cc", `rust:${triple}`, ...tools]);
  announce(`Building the daemon for ${platform}`);
  const flags = ["--locked", "--profile", "daemon", "--target", triple, ...(features ? ["--features", features] : [])];
  const variable = `CARGO_TARGET_${triple.toUpperCase().replaceAll("-", "_")}`;
  const chosenLinker = linker ? { [`${variable}_LINKER`]: linker } : {};
  const shrinking = triple.endsWith("-musl") ? { [`${variable}_RUSTFLAGS`]: sizeFlags() } : {};
  // MinGW's tools leave their temporary files behind.
  const TMPDIR = mkdtempSync(join(tmpdir(), "pi-env-build"));
  const env = { ...chosenLinker, ...shrinking, ...zigSettings(), TMPDIR };
  await run("cargo", [command, "-p", "pi-env", ...flags], { env }).finally(() => rmSync(TMPDIR, { recursive: true }));

  const file = join(out, daemonFile(platform));
  mkdirSync(out, { recursive: true });
  // A relay may be reading or running the old one.
  copyFileSync(join(TARGET, triple, "daemon", file.endsWith(".exe") ? "pi-env.exe" : "pi-env"), `${file}.new`);
  renameSync(`${file}.new`, file);
  return `${file} (${Math.round(statSync(file).size / 1000)} KB, ${triple})`;
}

/** The catalog installs Zig for a Python of its own, where cargo-zigbuild would not look. */
function zigSettings() {
  return { CARGO_ZIGBUILD_ZIG_PATH: process.env.CARGO_ZIGBUILD_ZIG_PATH ?? "python-zig" };
}

/**
 * The recipe, or why this machine cannot follow it.
 * @param {Platform} platform
 */
function plan(platform) {
  try {
    const recipe = recipeFor(platform);
    missingTools(recipe.tools);
    return recipe;
  } catch (error) {
    if (error instanceof Stop) return error;
    throw error;
  }
}

await main(async () => {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: { check: { type: "boolean" }, out: { type: "string" } },
  });
  const platforms = (positionals.length > 0 ? positionals : Object.keys(PLATFORMS)).map(platformNamed);
  if (values.check) return check(platforms);

  const out = values.out ? resolve(USER_ENV.INIT_CWD ?? "", values.out) : join(RELEASE, "daemons");
  const plans = platforms.map((platform) => ({ platform, recipe: plan(platform) }));
  // A platform that was asked for by name must come out as a file.
  for (const { recipe } of plans) if (recipe instanceof Stop && positionals.length > 0) throw recipe;
  const lines = [];
  for (const { platform, recipe } of plans) {
    if (recipe instanceof Stop) await check([platform]);
    const outcome = recipe instanceof Stop ? `only checked: ${recipe.message}` : await link(platform, recipe, out);
    lines.push(`${platform.padEnd(15)}${outcome}`);
  }
  console.error(lines.join("\n"));
});
