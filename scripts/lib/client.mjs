// The npm package: Rust to wasm, wasm to glue, and TypeScript to dist/.
import { copyFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { ROOT, TARGET } from "./paths.mjs";
import { announce, run, Stop } from "./shell.mjs";
import { whenChanged } from "./stamps.mjs";
import { ensurePackages, ensureTools } from "./tools.mjs";

const SOURCE = join(ROOT, "client-wasm/js");
const GENERATED = join(SOURCE, "generated");
const MODULE = join(GENERATED, "core_bg.wasm");
const DIST = join(ROOT, "dist");
const WASM_TARGET = "wasm32-unknown-unknown";

/** Tuned for the size after gzip, which gains when like functions stay separate and stand side by side. */
const SHRINKING = [
  // These two rebuild the control flow, which suits the state machines of async functions.
  "--flatten",
  "--rereloop",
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

/** LLVM would merge all operations into four huge functions, which gzip to 2 KB more. */
const LIMIT_INLINING = "-Cllvm-args=--inline-max-stacksize=24";

/** Leaves the module and its glue in client-wasm/js/generated/. */
export async function buildWasm() {
  await ensurePackages();
  await ensureTools(["cc", `rust:${WASM_TARGET}`]);
  announce("Compiling the client to WebAssembly");
  // This is quiet, since the native build may be drawing its progress bar meanwhile.
  const forWasm = ["--profile", "wasm", "--target", WASM_TARGET];
  await run("cargo", ["rustc", "--quiet", "-p", "pi-env-wasm", ...forWasm, "--", LIMIT_INLINING]);

  const compiled = join(TARGET, WASM_TARGET, "wasm/pi_env_wasm.wasm");
  const paths = { inputs: [compiled, "client-wasm/bindgen", "scripts/lib/client.mjs"], outputs: [`${MODULE}.gz`] };
  await whenChanged("Binding and shrinking the wasm", paths, async () => {
    await run("cargo", ["run", "--quiet", "--profile", "bindgen", "-p", "pi-env-bindgen", "--", compiled, GENERATED]);
    // It describes the module's exports, whereas importing the file gives a compiled module.
    rmSync(`${MODULE}.d.ts`);
    await run("wasm-opt", [...SHRINKING, MODULE, "-o", MODULE]);
    writeFileSync(`${MODULE}.gz`, gzipSync(readFileSync(MODULE), { level: 9 }));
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
  const { build, stop } = await import("esbuild");
  mkdirSync(DIST, { recursive: true });
  copyFileSync(MODULE, join(DIST, "core.wasm"));
  copyFileSync(join(ROOT, "node_modules/fflate/LICENSE"), join(DIST, "fflate.LICENSE"));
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
    // Only the peers stay outside. fflate goes in, so that the package has no dependency of its own.
    external: Object.keys(JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8")).peerDependencies),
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
  // Its helper process would otherwise stay for as long as `npm start` runs.
  await stop();
}

/** Checking them is the linter's job. */
async function declareTypes() {
  const types = join(DIST, "types");
  rmSync(types, { recursive: true, force: true });
  await run("tsc", ["-p", join(SOURCE, "tsconfig.types.json"), "--outDir", types]);
  mkdirSync(join(types, "generated"));
  copyFileSync(join(GENERATED, "core.d.ts"), join(types, "generated/core.d.ts"));
}
