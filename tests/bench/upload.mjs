// The IDE's upload of many small files, against saving the same files through the API. The two take turns.
import { join } from "node:path";
import { ensurePackages } from "../../scripts/lib/tools.mjs";
import { startStage, writeFiles } from "../ide/ide.mjs";
import { context, getOrThrow, ROOT, tempDir } from "../support/index.mjs";
import { whenShown } from "./ide/shown.mjs";
import { median, timed } from "./link/client.mjs";

const ROUND_TRIP_MS = 100;
const RUNS = 5;
const FILES = Object.fromEntries(
  Array.from({ length: 2000 }, (_, n) => [`pack/${n % 20}/${n}.txt`, `file ${n}\n`.repeat(50)]),
);

async function timeApi(chain) {
  const env = await chain.newEnv();
  const save = ([path, text]) => env.saveFile(path, text, undefined, context).then(getOrThrow);
  return timed(() => Promise.all(Object.entries(FILES).map(save)));
}

async function timeIde(browser, link, folder) {
  const page = await browser.newPage();
  await page.goto(link);
  await page.waitForFunction(() => document.querySelector(".xterm-rows")?.textContent.includes("$"));
  await page.locator("::-p-aria(More actions)").click();
  const [chooser] = await Promise.all([page.waitForFileChooser(), page.locator("::-p-aria(Upload a folder)").click()]);
  const [began, ended] = [await whenShown(page, "Upload pack"), await whenShown(page, "Uploaded pack")];
  await chooser.accept([folder]);
  const ms = (await ended()) - (await began());
  await page.close();
  return ms;
}

export default async function (report) {
  // Playwright has the browser report every WebSocket message to it, a cost that no user has. Puppeteer can leave that out.
  await ensurePackages(join(ROOT, "tests/preview-browsers"));
  const { launch } = await import("../preview-browsers/browsers.mjs");
  const mine = tempDir("upload");
  writeFiles(mine, FILES);
  const [stage, browser] = await Promise.all([startStage(), launch("chromium", { networkEnabled: false })]);
  try {
    stage.chain.proxy.shape({ delayMs: ROUND_TRIP_MS / 2 });
    const [apiTimes, ideTimes] = [[], []];
    for (let run = 0; run < RUNS; run++) {
      apiTimes.push(await timeApi(stage.chain));
      ideTimes.push(await timeIde(browser, stage.link(stage.folder()), join(mine, "pack")));
    }
    const value = median(ideTimes) / median(apiTimes);
    const unit = `× the API's ${Math.round(median(apiTimes))} ms`;
    report({ job: "IDE: uploading 2,000 small files", value, unit, target: "≤ 2", met: value <= 2 });
  } finally {
    await Promise.all([browser.close(), stage.stop()]);
  }
}
