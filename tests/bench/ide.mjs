// How the IDE holds up in Chromium: its download, a flood in a terminal, and a very large folder.
import { linkSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { startStage } from "../ide/ide.mjs";

const FLOOD_MS = 5000;

export default async function (report) {
  const stage = await startStage();
  const cleanups = [];
  const t = { after: (cleanup) => cleanups.push(cleanup) };
  const atMost = (job, value, unit, limit) => report({ job, value, unit, target: `≤ ${limit}`, met: value <= limit });
  try {
    const ide = await stage.open(t, stage.folder());
    await ide.prompt();
    atMost("IDE: download up to the first prompt", await ide.page.evaluate(downloadedKiB), "KiB", 600);

    await ide.run("yes");
    const frames = ide.page.evaluate(longestFrame, FLOOD_MS);
    await sleep(FLOOD_MS);
    atMost("IDE: longest frame during 5 s of `yes`", await frames, "ms", 250);
    await ide.page.evaluate(timeNextPrompt);
    await ide.page.keyboard.press("Control+c");
    atMost("IDE: from Ctrl-C to the prompt after that", await ide.page.evaluate("promptMs"), "ms", 1000);

    const [small, large] = [await scrollMs(stage, t, 500), await scrollMs(stage, t, 50_000)];
    atMost("IDE: scrolling 50,000 entries, against 500", Number((large / small).toFixed(2)), "×", 1.5);
  } finally {
    await Promise.allSettled(cleanups.map((cleanup) => cleanup()));
    await stage.stop();
  }
}

/** The time that 120 frames take, each of which scrolls the tree by a few rows. */
async function scrollMs(stage, t, entries) {
  const root = stage.folder({ 0: "", 1: "" });
  for (let n = 2; n < entries; n++) linkSync(join(root, String(n % 2)), join(root, String(n)));
  const ide = await stage.open(t, root);
  await ide.row("0").waitFor();
  // The listing that follows the start of watching.
  await sleep(3000);
  return ide.page.getByRole("tree").evaluate(async (tree) => {
    const began = performance.now();
    for (let frame = 0; frame < 120; frame++) {
      tree.scrollTop += 100;
      await new Promise(requestAnimationFrame);
    }
    return performance.now() - began;
  });
}

// The rest run in the page.

function downloadedKiB() {
  const entries = [...performance.getEntriesByType("navigation"), ...performance.getEntriesByType("resource")];
  return Math.round(entries.reduce((sum, { transferSize }) => sum + transferSize, 0) / 1024);
}

async function longestFrame(forMs) {
  let longest = 0;
  for (let last = performance.now(), end = last + forMs; last < end; ) {
    await new Promise(requestAnimationFrame);
    longest = Math.max(longest, performance.now() - last);
    last = performance.now();
  }
  return Math.round(longest);
}

function timeNextPrompt() {
  globalThis.promptMs = new Promise((resolve) => {
    async function onKeyDown({ key, timeStamp }) {
      if (key !== "c") return;
      while (!document.querySelector(".xterm-rows").textContent.includes("$")) await new Promise(requestAnimationFrame);
      resolve(Math.round(performance.now() - timeStamp));
    }
    addEventListener("keydown", onKeyDown, true);
  });
}
