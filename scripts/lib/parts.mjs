// The parts that `npm run build` builds.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { buildClient, buildWasm } from "./client.mjs";
import { RELEASE } from "./paths.mjs";
import { allFinished, announce, run, Stop } from "./shell.mjs";
import { whenChanged } from "./stamps.mjs";
import { ensurePackages, ensureTools } from "./tools.mjs";

export const OWN_PLATFORM = `${process.platform}-${process.arch}`;

/**
 * Builds daemons into target/release/daemons/: those of the named platforms, or all that can be built here.
 * @param {string[]} platforms
 */
export function crossBuild(platforms) {
  return run("node", ["scripts/build-daemons.mjs", ...platforms]);
}

/**
 * The relay's package holds the daemon too, so one call for both compiles it once.
 * @param {boolean} withRelay
 */
async function buildBinaries(withRelay) {
  announce(withRelay ? "Compiling the relay and the daemon" : "Compiling the daemon");
  await run("cargo", ["build", "--release", "-p", "pi-env", ...(withRelay ? ["-p", "pi-env-relay"] : [])]);
  // The relay prefers that file to the one just built, so it must not be left stale.
  if (existsSync(join(RELEASE, "daemons", `pi-env-${OWN_PLATFORM}`))) await crossBuild([OWN_PLATFORM]);
}

/** Needs the client built. */
async function buildIde() {
  await ensurePackages();
  const inputs = [
    "www",
    "dist/index.js",
    "dist/durable.js",
    "package-lock.json",
    "relay/src/http/content-security-policy.txt",
  ];
  const paths = { inputs, outputs: ["www/dist/index.html"] };
  await whenChanged("Building the IDE", paths, async () => {
    await ensureTools(["node-for-vite"]);
    await run("vite", ["build", "www", "--logLevel", "warn"]);
  });
}

const PARTS = ["daemon", "relay", "wasm", "client", "ide"];

/**
 * The native parts and the web parts do not depend on each other, so they are built side by side.
 * @param {string[]} [names]
 */
export async function build(names = ["daemon", "relay", "client", "ide"]) {
  const unknown = names.find((name) => !PARTS.includes(name));
  if (unknown) throw new Stop(`no part is named "${unknown}"; choose among ${PARTS.join(", ")}`);
  const buildNative = async () => {
    if (names.includes("daemon") || names.includes("relay")) await buildBinaries(names.includes("relay"));
  };
  const buildWeb = async () => {
    if (names.includes("client")) await buildClient();
    else if (names.includes("wasm")) await buildWasm();
    if (names.includes("ide")) await buildIde();
  };
  await ensureTools(["cc"]);
  await allFinished([buildNative(), buildWeb()]);
}
