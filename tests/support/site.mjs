// Bundling test code for a browser, and serving it on loopback.
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname, join } from "node:path";
import { build } from "esbuild";
import { ROOT } from "./paths.mjs";

const TYPES = {
  ".css": "text/css",
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript",
  ".json": "application/json",
  ".mjs": "text/javascript",
  ".svg": "image/svg+xml",
  ".wasm": "application/wasm",
};

/** One ES module for a browser, from the file `entry` or from `{source}`, which may import any of our packages. */
export async function bundle(entry, options) {
  const input = entry.source ? { stdin: { contents: entry.source, resolveDir: ROOT } } : { entryPoints: [entry] };
  const { outputFiles } = await build({ ...input, bundle: true, format: "esm", write: false, ...options });
  return outputFiles[0].text;
}

/**
 * Serves `files` (path to content, or to a request handler), then the folder `root`. `/` is `/index.html`, by default
 * an empty page. A relay must list the site's `url` in its `origins`.
 */
export async function startSite({ files = {}, root, headers } = {}) {
  const server = createServer(async (request, response) => {
    const path = new URL(request.url, "http://site").pathname.replace(/\/$/, "/index.html");
    if (typeof files[path] === "function") return files[path](request, response);
    let body = files[path] ?? (root && (await readFile(join(root, path)).catch(() => undefined)));
    if (path === "/index.html") body ??= "<!doctype html><title>Test</title>";
    response.writeHead(body === undefined ? 404 : 200, {
      "content-type": TYPES[extname(path)] ?? "text/plain",
      ...headers,
    });
    response.end(body);
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  return {
    files,
    url: `http://127.0.0.1:${server.address().port}`,
    async stop() {
      server.closeAllConnections();
      await new Promise((resolve) => server.close(resolve));
    },
  };
}
