// The npm package: Rust to wasm, wasm to glue, and TypeScript to dist/.
import { copyFileSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { CARGO_HOME, ROOT, TARGET } from "./paths.mjs";
import { announce, run, Stop } from "./shell.mjs";
import { whenChanged } from "./stamps.mjs";
import { ensurePackages, ensureTools } from "./tools.mjs";

const SOURCE = join(ROOT, "client-wasm/js");
const GENERATED = join(SOURCE, "generated");
const DIST = join(ROOT, "dist");
const WASM_TARGET = "wasm32-unknown-unknown";

/** Tuned for the size after gzip, which gains when like functions stay separate and stand side by side. */
const SHRINKING = [
  "-Oz",
  // A second round shrinks what the first has uncovered.
  "-Oz",
  "--zero-filled-memory",
  "--skip-pass=local-cse",
  "--one-caller-inline-max-function-size=30",
  "--skip-pass=merge-similar-functions",
  "--reorder-functions-by-name",
  "--strip-debug",
  "--strip-producers",
  "--strip-target-features",
];

/** Panic messages would otherwise ship the folders where this machine keeps its crates. */
function pathRemapping() {
  const sources = join(CARGO_HOME, "registry/src");
  const registries = existsSync(sources) ? readdirSync(sources) : [];
  const flags = registries.map((registry) => `--remap-path-prefix=${join(sources, registry)}=`);
  return ["--config", `target.${WASM_TARGET}.rustflags=${JSON.stringify(flags)}`];
}

/** Leaves the module and its glue in client-wasm/js/generated/. */
export async function buildWasm() {
  await ensurePackages();
  await ensureTools(["cc", `rust:${WASM_TARGET}`]);
  // So that the crates are there to be found.
  await run("cargo", ["fetch", "--quiet", "--target", WASM_TARGET]);
  announce("Compiling the client to WebAssembly");
  // These are quiet, since the native build may be drawing its progress bar meanwhile.
  const forWasm = ["--profile", "wasm", "--target", WASM_TARGET, ...pathRemapping()];
  await run("cargo", ["build", "--quiet", "-p", "pi-env-wasm", ...forWasm]);

  const compiled = join(TARGET, WASM_TARGET, "wasm/pi_env_wasm.wasm");
  const module = join(GENERATED, "core_bg.wasm");
  const paths = { inputs: [compiled, "client-wasm/bindgen", "scripts/lib/client.mjs"], outputs: [`${module}.gz`] };
  await whenChanged("Binding and shrinking the wasm", paths, async () => {
    await run("cargo", ["run", "--quiet", "-p", "pi-env-bindgen", "--", compiled, GENERATED]);
    // It describes the module's exports, whereas importing the file gives a compiled module.
    rmSync(`${module}.d.ts`);
    await run("wasm-opt", [...SHRINKING, module, "-o", module]);
    writeFileSync(`${module}.gz`, gzipSync(readFileSync(module), { level: 9 }));
  });
}

export async function buildClient() {
  await buildWasm();
  const inputs = [SOURCE, "package-lock.json", "scripts/lib/client.mjs"];
  await whenChanged("Bundling the package", { inputs, outputs: ["dist/index.js", "dist/types"] }, async () => {
    await bundle();
    await declareTypes();
  });
}

/** Each entry is one whole file, so no bundler can keep the API and drop its loader under `sideEffects: false`. */
async function bundle() {
  // Not installed yet when this file is loaded on a fresh clone.
  const { build } = await import("esbuild");
  mkdirSync(DIST, { recursive: true });
  copyFileSync(join(GENERATED, "core_bg.wasm"), join(DIST, "core.wasm"));
  await build({
    absWorkingDir: SOURCE,
    entryPoints: {
      index: "entries/embedded.ts",
      workerd: "entries/workerd.ts",
      otel: "otel.ts",
      durable: "durable/index.ts",
    },
    outdir: DIST,
    bundle: true,
    packages: "external",
    platform: "neutral",
    target: "es2022",
    loader: { ".gz": "base64" },
    plugins: [
      {
        name: "wasm-beside-the-entry",
        setup: (build) => build.onResolve({ filter: /\.wasm$/ }, () => ({ path: "./core.wasm", external: true })),
      },
    ],
  }).catch(() => {
    throw new Stop("cannot bundle client-wasm/js");
  });
}

/** Checking them is the linter's job. */
async function declareTypes() {
  const types = join(DIST, "types");
  rmSync(types, { recursive: true, force: true });
  await run("tsc", ["-p", join(SOURCE, "tsconfig.types.json"), "--outDir", types]);
  mkdirSync(join(types, "generated"));
  copyFileSync(join(GENERATED, "core.d.ts"), join(types, "generated/core.d.ts"));
}
