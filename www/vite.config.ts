import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { brotliCompress, constants, gzip } from "node:zlib";
import { defineConfig, type Plugin } from "vite";

/** The relay sends this as a header. In the page it also holds on a static host, but a page cannot forbid framing. */
const POLICY = readFileSync(join(import.meta.dirname, "../relay/src/http/content-security-policy.txt"), "utf8")
  .trim()
  .replace("; frame-ancestors 'none'", "");

const policy: Plugin = {
  name: "content-security-policy",
  apply: "build",
  transformIndexHtml: () => [{ tag: "meta", attrs: { "http-equiv": "Content-Security-Policy", content: POLICY } }],
};

const SERVICE_WORKER = "service-worker.js";

/** Builds the service worker, and tells it which files the page needs before it connects. */
const serviceWorker: Plugin = {
  name: "service-worker",
  apply: "build",
  buildStart() {
    const id = join(import.meta.dirname, "offline/service-worker.ts");
    this.emitFile({ type: "chunk", id, fileName: SERVICE_WORKER });
  },
  generateBundle(_, bundle) {
    const files = new Set([".", "icon.svg", "manifest.webmanifest"]);
    const add = (name: string) => {
      const chunk = bundle[name];
      if (files.has(name) || chunk?.type !== "chunk") return;
      const { importedCss = [], importedAssets = [] } = chunk.viteMetadata ?? {};
      for (const file of [name, ...importedCss, ...importedAssets]) files.add(file);
      chunk.imports.forEach(add);
    };
    for (const [name, file] of Object.entries(bundle)) {
      if (file.type === "chunk" && file.isEntry && name !== SERVICE_WORKER) add(name);
    }
    const id = createHash("sha256")
      .update([...files].join())
      .digest("hex")
      .slice(0, 16);
    const worker = bundle[SERVICE_WORKER];
    if (worker?.type !== "chunk") return this.error("the service worker was not built");
    worker.code = `const BUILD = ${JSON.stringify({ id, files: [...files] })};\n${worker.code}`;
  },
};

/** Leaves `.br` and `.gz` beside each asset, for a server to send as they are. */
const precompress: Plugin = {
  name: "precompress",
  async writeBundle({ dir = "" }, bundle) {
    // The two levels above take ten times as long, for a few percent.
    const params = { [constants.BROTLI_PARAM_QUALITY]: 9 };
    await Promise.all(
      Object.values(bundle).map(async (file) => {
        const content = file.type === "chunk" ? file.code : file.source;
        if (content.length < 1024) return;
        await writeFile(join(dir, `${file.fileName}.br`), await promisify(brotliCompress)(content, { params }));
        await writeFile(join(dir, `${file.fileName}.gz`), await promisify(gzip)(content));
      }),
    );
  },
};

export default defineConfig({
  // Relative URLs, so that the page works under any path.
  base: "./",
  plugins: [policy, serviceWorker, precompress],
  build: {
    chunkSizeWarningLimit: 1024,
    reportCompressedSize: false,
    // pi-ai requires it on a path that only Bun takes.
    rolldownOptions: { external: ["node:fs"] },
  },
});
