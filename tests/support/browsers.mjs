// The system's browsers, headless, with their own profiles and no network but loopback.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import webdriver from "../../client-wasm/webdriver.json" with { type: "json" };
import { removeDir, tempDir } from "./folders.mjs";
import { start, which } from "./processes.mjs";
import { waitFor } from "./wait.mjs";

// wasm-pack reads the same settings.
export const CHROMIUM_ARGS = webdriver["goog:chromeOptions"].args;
export const FIREFOX_PREFS = webdriver["moz:firefoxOptions"].prefs;

/** Variables that keep a browser's caches and crash reports inside `folder`. */
export function browserHome(folder) {
  return { HOME: folder, TMPDIR: folder, XDG_CONFIG_HOME: folder, XDG_CACHE_HOME: folder, XDG_DATA_HOME: folder };
}

const chromiumProgram = () => process.env.PI_ENV_CHROMIUM || which("chromium", "chromium-browser", "google-chrome");

/** A Playwright `Browser`; `close()` it. */
export async function launchChromium({ args = [], ...options } = {}) {
  const { chromium } = await import("playwright-core");
  return chromium.launch({
    executablePath: chromiumProgram(),
    args: [...CHROMIUM_ARGS, ...args],
    env: { ...process.env, ...browserHome(tempDir("chromium")) },
    ...options,
  });
}

/** Opens `url` in Firefox. Nothing drives it: the page reports by itself. */
export function launchFirefox(url) {
  const profile = tempDir("firefox");
  const prefs = Object.entries(FIREFOX_PREFS).map((pref) => `user_pref(${pref.map((x) => JSON.stringify(x))});\n`);
  writeFileSync(join(profile, "user.js"), prefs.join(""));
  const program = process.env.PI_ENV_FIREFOX || which("firefox", "firefox-esr");
  const firefox = start(program, ["--headless", "--no-remote", "--profile", profile, url], {
    env: browserHome(profile),
  });
  return {
    async close() {
      await firefox.stop("SIGKILL");
      removeDir(profile);
    },
  };
}

/** Opens `url` in a Chromium that nothing drives. Playwright has it copy every WebSocket message to DevTools. */
export function launchPlainChromium(url) {
  const profile = tempDir("chromium");
  // Chromium refuses to start its sandbox as root.
  const sandbox = process.getuid() === 0 ? ["--no-sandbox"] : [];
  const args = [...CHROMIUM_ARGS, "--headless", ...sandbox, `--user-data-dir=${profile}`, url];
  const chromium = start(chromiumProgram(), args, { env: browserHome(profile) });
  return { close: () => chromium.stop() };
}

async function openInChromium(url) {
  const browser = await launchChromium();
  await (await browser.newPage()).goto(url);
  return browser;
}

/**
 * Calls the default export of the module `code` (see `bundle`) with `argument` in a page of `site`, and gives its
 * result. Both travel as JSON. `browser` is "chromium", "firefox", or a function that opens a URL and gives `{close}`.
 */
export async function runInBrowser(browser, site, code, argument, { timeoutMs = 240_000 } = {}) {
  let outcome;
  Object.assign(site.files, {
    "/run.html": '<!doctype html><title>Test</title><script type="module" src="/run.js"></script>',
    "/run-code.js": code,
    "/run.js": `
      const outcome = await import("/run-code.js")
        .then((module) => module.default(${JSON.stringify(argument)}))
        .then((value) => ({ value }), (error) => ({ error: error + "\\n" + error?.stack }));
      await fetch("/run-outcome", { method: "POST", body: JSON.stringify(outcome) });`,
    async "/run-outcome"(request, response) {
      outcome = JSON.parse(await text(request));
      response.end();
    },
  });
  const open = { chromium: openInChromium, firefox: launchFirefox }[browser] ?? browser;
  const opened = await open(`${site.url}/run.html`);
  try {
    await waitFor(() => outcome, "the page's result", { timeoutMs });
  } finally {
    await opened.close();
  }
  if (outcome.error) throw new Error(`in the page: ${outcome.error}`);
  return outcome.value;
}
