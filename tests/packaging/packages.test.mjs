// What `npm run dist` makes, installed outside the checkout and imported in every way that we promise.
// No tool is given a plugin, a loader or a config file.
import assert from "node:assert/strict";
import { cpSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { freePort, launchChromium, output, ROOT, run, start, startSite, tempDir } from "../support/index.mjs";
import { ANSWER, createProject, MANIFEST, serveProject, tool } from "./project.mjs";
import { titleInWebKit } from "./webkit.mjs";

const release = tempDir("release");
await output("npm", ["run", "dist", "--", "--no-build", "--out", release], { cwd: ROOT });
const tarball = join(release, `pi-env-web-${MANIFEST.version}.tgz`);
const unpacked = join(release, `pi-env-relay-${MANIFEST.version}-${process.platform}-${process.arch}`);
await output("tar", ["-xzf", `${unpacked}.tar.gz`], { cwd: release });
// As into /usr/local/bin.
symlinkSync(join(unpacked, "pi-env-relay"), join(release, "pi-env-relay"));

const project = await createProject(tarball);
const site = await startSite({ root: project });
const vitePort = await freePort();
const served = await serveProject(project, join(release, "pi-env-relay"), [site.url, `http://127.0.0.1:${vitePort}`]);
const browser = await launchChromium();
after(() => Promise.all([browser.close(), site.stop(), served.stop()]));

const home = tempDir("home");
const inProject = { cwd: project, env: { HOME: home, TMPDIR: home, XDG_CONFIG_HOME: home, NO_COLOR: "1" } };
const rootTool = (name) => join(ROOT, "node_modules/.bin", name);

/** Runs a bundler, which must not even warn. */
async function bundleWith(program, ...args) {
  const { code, stdout, stderr } = await run(program, args, inProject);
  assert.deepEqual({ code, stderr }, { code: 0, stderr: "" }, stdout + stderr);
}

const esbuild = (entry, format, file) =>
  bundleWith(rootTool("esbuild"), entry, "--bundle", `--format=${format}`, `--outfile=${file}`, "--log-level=warning");

async function titleOf(url) {
  const page = await browser.newPage();
  try {
    const crashed = new Promise((_, reject) => page.on("pageerror", reject));
    await Promise.race([page.goto(url).then(() => page.waitForFunction(() => document.title)), crashed]);
    return await page.title();
  } finally {
    await page.close();
  }
}

/** The URL of a page that loads one script. */
function pageWith(script, { type = "module", policy } = {}) {
  const path = `/page-${Object.keys(site.files).length}.html`;
  site.files[path] = (_request, response) => {
    response.writeHead(200, { "content-type": "text/html", ...(policy && { "content-security-policy": policy }) });
    response.end(`<!doctype html><script type="${type}" src="/${script}"></script>`);
  };
  return site.url + path;
}

test("the checksums hold, outside the archive and inside", async () => {
  const check = (cwd) => output("sha256sum", ["--check", "SHA256SUMS"], { cwd });
  assert.equal((await check(release)).match(/: OK$/gm).length, 2);
  assert.match(await check(unpacked), /^daemons\/pi-env-\S+: OK$/m);
});

test("the archive's relay serves the IDE that came with it", async () => {
  writeFileSync(join(unpacked, "ide/marker.txt"), "from the archive");
  assert.equal(await (await fetch(`${served.relay.httpUrl}/marker.txt`)).text(), "from the archive");
  assert.match(await (await fetch(served.relay.httpUrl)).text(), /<script/);
});

test("the tarball holds only the built package", () => {
  const names = readdirSync(join(project, "node_modules/pi-env-web")).sort();
  assert.deepEqual(names, ["LICENSE", "README.md", "dist", "package.json"]);
});

test("publint has nothing to say", async () => {
  assert.match(await output(tool("publint"), ["run", tarball, "--strict"], inProject), /All good/);
});

test("attw finds the types right", () => output(tool("attw"), [tarball], { cwd: ROOT }));

for (const module of ["nodenext", "preserve"]) {
  test(`TypeScript sees real types with module ${module}`, () =>
    output(rootTool("tsc"), ["--noEmit", "--strict", "--skipLibCheck", "--module", module, "typed.ts"], inProject));
}

const PROGRAMS = {
  Node: ["node"],
  Bun: [tool("bun")],
  Deno: [tool("deno"), "run", "--allow-net=127.0.0.1"],
};
for (const [runtime, [program, ...args]] of Object.entries(PROGRAMS)) {
  test(`${runtime} makes a call, and then exits by itself`, { timeout: 60_000 }, async () => {
    assert.equal(await output(program, [...args, "program.js"], inProject), `${ANSWER}\n`);
  });
}

test("a job outlives the connection that started it", async () => {
  assert.equal(await output("node", ["job.js"], inProject), `${ANSWER}\n`);
});

test("Node can require it from CommonJS", async () => {
  const args = ["--input-type=commonjs", "-p", 'typeof require("pi-env-web").connect'];
  assert.equal(await output("node", args, inProject), "function\n");
});

test("Vite's dev server", async (t) => {
  const vite = start(rootTool("vite"), ["--host", "127.0.0.1", "--port", vitePort, "--strictPort"], inProject);
  t.after(() => vite.stop());
  await vite.waitForOutput(/Local:/);
  assert.equal(await titleOf(`http://127.0.0.1:${vitePort}/`), ANSWER);
});

test("Vite's build, in Chromium and in WebKit", async () => {
  await bundleWith(rootTool("vite"), "build", "--base", "./", "--outDir", "vite");
  assert.equal(await titleOf(`${site.url}/vite/`), ANSWER);
  assert.equal(await titleInWebKit(`${site.url}/vite/`), ANSWER);
});

for (const [place, entry] of Object.entries({ "a page": "page", "a Web Worker": "worker-page" })) {
  test(`webpack, for ${place}`, async () => {
    await bundleWith(tool("webpack"), `./${entry}.js`, "--mode=production", `--output-path=webpack-${entry}`);
    assert.equal(await titleOf(pageWith(`webpack-${entry}/main.js`, { type: "text/javascript" })), ANSWER);
  });
}

for (const [format, type] of Object.entries({ esm: "module", iife: "text/javascript" })) {
  test(`esbuild, as ${format}`, async () => {
    await esbuild("page.js", format, `${format}.js`);
    assert.equal(await titleOf(pageWith(`${format}.js`, { type })), ANSWER);
  });
}

test("a page under script-src 'self' works with 'wasm-unsafe-eval', and is told so without", async () => {
  await esbuild("page.js", "esm", "strict.js");
  const under = (policy) => titleOf(pageWith("strict.js", { policy }));
  assert.equal(await under(`default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; connect-src ws:`), ANSWER);
  assert.match(await under("script-src 'self'"), /^wasm_unavailable: .*'wasm-unsafe-eval'/);
});

test("the example page, with no bundler, fetches nothing but scripts", async () => {
  cpSync(join(ROOT, "examples/page"), join(project, "example"), { recursive: true });
  symlinkSync(join(project, "node_modules"), join(project, "example/node_modules"));
  const page = await browser.newPage();
  const kinds = new Set();
  page.on("request", (request) => kinds.add(request.resourceType()));
  await page.goto(`${site.url}/example/`);
  const fields = { ...served.settings, command: "echo '<b>as text</b>'; sleep 600" };
  for (const [name, value] of Object.entries(fields)) await page.fill(`[name=${name}]`, value);
  await page.click("[name=run]");
  await page.locator("pre", { hasText: "<b>as text</b>" }).waitFor();
  await page.click("[name=stop]");
  await page.getByText(/Failed: .*abort/i).waitFor();
  await page.fill("[name=command]", "exit 3");
  await page.click("[name=run]");
  await page.getByText("Exit code 3").waitFor();
  await page.close();
  // So there is no wasm file for a server to answer with HTML.
  assert.deepEqual([...kinds].sort(), ["document", "script"]);
});

test("wrangler", async (t) => {
  const [port, inspector] = [await freePort(), await freePort()];
  const flags = ["--local", "--ip=127.0.0.1", `--port=${port}`, `--inspector-port=${inspector}`];
  const wrangler = start(tool("wrangler"), ["dev", "edge.js", "--compatibility-date=2026-12-01", ...flags], inProject);
  t.after(() => wrangler.stop());
  await wrangler.waitForOutput(/Ready on/);
  assert.equal(await (await fetch(`http://127.0.0.1:${port}`)).text(), ANSWER);
});

test("a server-side build passes, and what it made can be imported", async () => {
  await bundleWith(rootTool("vite"), "build", "--ssr", "server.js", "--outDir", "ssr");
  await output("node", ["ssr/server.js"], inProject);
});

test("importing reads no file, compiles nothing, starts nothing and adds no global", async () => {
  mkdirSync(join(project, "alone"));
  await esbuild("server.js", "esm", "alone/server.js");
  const script = `
    const calls = [];
    for (const name of ["WebAssembly", "WebSocket", "fetch", "MessageChannel", "setTimeout", "setInterval"]) {
      delete globalThis[name];
      Object.defineProperty(globalThis, name, { get: () => void calls.push(name) });
    }
    const known = Reflect.ownKeys(globalThis);
    await import("./alone/server.js");
    console.log([...calls, ...Reflect.ownKeys(globalThis).filter((key) => !known.includes(key))]);`;
  const permissions = ["--permission", `--allow-fs-read=${join(project, "alone/server.js")}`];
  assert.equal(await output("node", [...permissions, "--input-type=module", "-e", script], inProject), "[]\n");
});
