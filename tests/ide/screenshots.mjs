// `node tests/ide/screenshots.mjs FOLDER [SIZE]` saves a picture of every view, at each size and in each theme.
import { join } from "node:path";
import { SIZES, startStage } from "./ide.mjs";
import { tour } from "./tour.mjs";

const [folder, ...sizes] = process.argv.slice(2);
if (!folder) throw new Error("name the folder to save the pictures in");

const stage = await startStage();
const cleanups = [];
try {
  for (const size of sizes.length > 0 ? sizes : Object.keys(SIZES)) {
    const options = { size, deviceScaleFactor: size === "phone" ? 2 : 1 };
    await tour({ after: (cleanup) => cleanups.push(cleanup) }, stage, options, async (view, ide) => {
      for (const theme of ["dark", "light"]) {
        await ide.theme(theme);
        await ide.page.screenshot({ path: join(folder, `${size}-${view}-${theme}.png`) });
      }
    });
  }
} finally {
  await Promise.allSettled(cleanups.map((cleanup) => cleanup()));
  await stage.stop();
}
