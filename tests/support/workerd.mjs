// A worker in the real workerd, bundled the way wrangler does it.
import { copyFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { removeDir, tempDir } from "./folders.mjs";
import { bundle } from "./site.mjs";

/**
 * `entry` is a file or `{source}`. `options` are Miniflare's flat ones, such as `compatibilityDate`, `bindings` and
 * `durableObjects`. Gives `fetch(path, init)`, `url`, `miniflare` and `stop()`.
 */
export async function startWorker(entry, options) {
  const { Miniflare, convertV4MiniflareOptions } = await import("miniflare");
  const dir = tempDir("workerd");
  const modules = [{ type: "ESModule", path: join(dir, "worker.js") }];
  const wasmModules = {
    name: "wasm-modules",
    setup: (build) =>
      build.onResolve({ filter: /\.wasm$/ }, ({ path, resolveDir }) => {
        const copy = join(dir, basename(path));
        copyFileSync(join(resolveDir, path), copy);
        modules.push({ type: "CompiledWasm", path: copy });
        return { path: `./${basename(path)}`, external: true };
      }),
  };
  const code = await bundle(entry, {
    conditions: ["workerd", "worker", "browser"],
    external: ["cloudflare:*", "node:*"],
    plugins: [wasmModules],
  });
  writeFileSync(modules[0].path, code);

  const defaults = { cf: false, host: "127.0.0.1", port: 0, compatibilityDate: "2026-12-01" };
  const miniflare = new Miniflare(convertV4MiniflareOptions({ ...defaults, modulesRoot: dir, modules, ...options }));
  const url = (await miniflare.ready).origin;
  return {
    url,
    miniflare,
    fetch: (path, init) => fetch(new URL(path, url), init),
    async stop() {
      await miniflare.dispose();
      removeDir(dir);
    },
  };
}
