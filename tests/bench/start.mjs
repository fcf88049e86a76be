// How long `npm start` takes to print its link when nothing needs building.
import { ROOT, RUST_HOMES, start, tempDir } from "../support/index.mjs";

const LIMIT_SECONDS = 5;

async function secondsToLink() {
  const home = tempDir("home");
  const began = performance.now();
  const env = { ...RUST_HOMES, HOME: home, XDG_STATE_HOME: home };
  const npm = start("npm", ["start", "--", "--port=0"], { cwd: ROOT, env });
  await npm.waitForOutput(/^http:/m, "stdout", { timeoutMs: 600_000 });
  const seconds = (performance.now() - began) / 1000;
  await npm.stop();
  return seconds;
}

export default async function (report) {
  await secondsToLink();
  const value = Number((await secondsToLink()).toFixed(1));
  report({ job: "A second npm start", value, unit: "s", target: `≤ ${LIMIT_SECONDS}`, met: value <= LIMIT_SECONDS });
}
