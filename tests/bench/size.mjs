// What a page or a worker downloads: the package as an application's bundler minifies it, gzipped, without its peers.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { transform } from "esbuild";
import { ROOT } from "../support/paths.mjs";

const read = (name) => readFileSync(join(ROOT, "dist", name));
const kilobytes = (content) => gzipSync(content, { level: 9 }).length / 1000;
const minified = async (name) => (await transform(read(name), { minify: true })).code;

export default async function (report) {
  const measure = (job, size, limit) =>
    report({ job, value: Number(size.toFixed(1)), unit: "KB gzip", target: `≤ ${limit}`, met: size <= limit });
  measure("Download: wasm and JavaScript", kilobytes(read("core.wasm")) + kilobytes(await minified("workerd.js")), 135);
  measure("Download: the entry that inlines the wasm", kilobytes(await minified("index.js")), 190);
}
