// The platforms that have a daemon, and how this machine builds each.
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { Stop } from "./shell.mjs";
import { missingTools } from "./tools.mjs";

/**
 * @typedef {object} Recipe
 * @property {string} triple Rust's target.
 * @property {string[]} tools Names from catalog.mjs, beside Rust's library for the target.
 * @property {"build" | "zigbuild"} command Of cargo.
 * @property {string} [linker]
 * @property {string} [features] Of the daemon's crate.
 */

/** Rust's target for each platform. */
export const PLATFORMS = {
  "linux-x64": "x86_64-unknown-linux-musl",
  "linux-arm64": "aarch64-unknown-linux-musl",
  "darwin-x64": "x86_64-apple-darwin",
  "darwin-arm64": "aarch64-apple-darwin",
  "android-x64": "x86_64-linux-android",
  "android-arm64": "aarch64-linux-android",
  "windows-x64": "x86_64-pc-windows-gnu",
  "windows-arm64": "aarch64-pc-windows-gnullvm",
};

/** @typedef {keyof typeof PLATFORMS} Platform */

/** Android 7, the oldest that Termux runs on. */
const ANDROID_API = 24;

/**
 * @param {string} name
 * @returns {Platform}
 */
export function platformNamed(name) {
  if (Object.hasOwn(PLATFORMS, name)) return /** @type {Platform} */ (name);
  throw new Stop(`no platform is named "${name}"; choose among ${Object.keys(PLATFORMS).join(", ")}`);
}

/**
 * The name under which the relay looks for a platform's daemon.
 * @param {Platform} platform
 */
export function daemonFile(platform) {
  return `pi-env-${platform}${platform.startsWith("windows") ? ".exe" : ""}`;
}

/**
 * Throws a `Stop` that says what is missing, if this machine cannot link for the platform.
 * @param {Platform} platform
 * @returns {Recipe}
 */
export function recipeFor(platform) {
  const triple = PLATFORMS[platform];
  /** @type {Recipe} */
  const plain = { triple, tools: [], command: "build" };
  /** @type {Recipe} */
  const withZig = { triple, tools: ["zigbuild"], command: "zigbuild" };
  switch (platform) {
    case "linux-x64":
    case "linux-arm64":
      // Rust brings musl and this linker, so no C toolchain for the target is needed.
      return { ...plain, linker: "rust-lld" };
    case "darwin-x64":
    case "darwin-arm64":
      return process.platform === "darwin" ? plain : withZig;
    case "windows-x64":
      return canGet("mingw") ? { ...plain, tools: ["mingw"] } : { ...withZig, triple: `${triple}llvm` };
    case "windows-arm64":
      return withZig;
    default:
      return androidRecipe(platform, plain);
  }
}

/**
 * @param {Platform} platform
 * @param {Recipe} plain
 * @returns {Recipe}
 */
function androidRecipe(platform, plain) {
  if (`${process.platform}-${process.arch}` === platform) return plain;
  const ndk = process.env.ANDROID_NDK_HOME;
  if (ndk) {
    const hosts = join(ndk, "toolchains/llvm/prebuilt");
    const [host = ""] = existsSync(hosts) ? readdirSync(hosts) : [];
    const linker = join(hosts, host, "bin", `${plain.triple}${ANDROID_API}-clang`);
    if (existsSync(linker)) return { ...plain, linker };
    throw new Stop(`ANDROID_NDK_HOME names no usable NDK: ${linker} does not exist`);
  }
  // On x86-64, musl uses old system calls for which Android kills an app's processes. Arm64 never had them.
  if (platform === "android-arm64") return { ...recipeFor("linux-arm64"), features: "android" };
  throw new Stop(`${platform} links only with Android's NDK; install it and set ANDROID_NDK_HOME to its folder`);
}

/** @param {string} tool */
function canGet(tool) {
  try {
    missingTools([tool]);
    return true;
  } catch (error) {
    if (error instanceof Stop) return false;
    throw error;
  }
}
