// Browsers that resolve the names of previews. Puppeteer drives them, since Playwright cannot drive a stock Firefox.
import { join } from "node:path";
import puppeteer from "puppeteer-core";
import { RESOLVE_PREVIEWS } from "../previews/support.mjs";
import { browserHome, CHROMIUM_ARGS, FIREFOX_PREFS, IS_ROOT, ROOT, start, tempDir, which } from "../support/index.mjs";

export const BROWSERS = {
  chromium: () => ({
    browser: "chrome",
    executablePath: process.env.PI_ENV_CHROMIUM || which("chromium", "chromium-browser", "google-chrome"),
    args: [...CHROMIUM_ARGS, RESOLVE_PREVIEWS, ...(IS_ROOT ? ["--no-sandbox"] : [])],
  }),
  firefox: () => ({
    browser: "firefox",
    executablePath: process.env.PI_ENV_FIREFOX || which("firefox", "firefox-esr"),
    // The second is Firefox's default for users, which automation turns off: cookies are partitioned by site.
    extraPrefsFirefox: { ...FIREFOX_PREFS, "network.cookie.cookieBehavior": 5 },
  }),
};

/** A Puppeteer `Browser`; `close()` it. */
export function launch(name, options) {
  const home = tempDir(name);
  return puppeteer.launch({
    ...BROWSERS[name](),
    acceptInsecureCerts: true,
    defaultViewport: { width: 1280, height: 800 },
    env: { ...process.env, ...browserHome(home) },
    userDataDir: join(home, "profile"),
    timeout: 120_000,
    ...options,
  });
}

/** Vite's dev server in `root`, with no config and no flags. */
export async function startVite(root) {
  const vite = start(process.execPath, [join(ROOT, "node_modules/vite/bin/vite.js")], {
    cwd: root,
    env: { NO_COLOR: "1" },
  });
  const [, port] = await vite.waitForOutput(/http:\/\/localhost:(\d+)\//);
  return Object.assign(vite, { port: Number(port) });
}
