// An area is a folder of tests/. Its area.json names the tools that it needs, and its package.json any npm packages.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join, sep } from "node:path";
import { ROOT } from "./paths.mjs";
import { ensurePackages, ensureTools } from "./tools.mjs";

/**
 * @typedef {object} Area
 * @property {string} name
 * @property {string[]} tools Names from catalog.mjs.
 * @property {boolean} alone Whether it cannot share the machine with another area.
 * @property {string[]} files Its tests, relative to the checkout.
 */

/**
 * @param {string} name
 * @returns {Area}
 */
export function readArea(name) {
  const folder = join(ROOT, "tests", name);
  const settings = join(folder, "area.json");
  const { tools = [], alone = false } = existsSync(settings) ? JSON.parse(readFileSync(settings, "utf8")) : {};
  return { name, tools, alone, files: testsUnder(["tests", name].join(sep)) };
}

export function listAreas() {
  const folders = readdirSync(join(ROOT, "tests"), { withFileTypes: true }).filter((entry) => entry.isDirectory());
  return folders.map((folder) => readArea(folder.name)).filter((area) => area.files.length > 0);
}

/**
 * @param {Area[]} areas
 * @param {string[]} [moreTools]
 */
export async function prepareAreas(areas, moreTools = []) {
  await ensureTools(["node", "ps", ...moreTools, ...areas.flatMap((area) => area.tools)]);
  await ensurePackages();
  for (const { name } of areas) {
    const folder = join(ROOT, "tests", name);
    if (existsSync(join(folder, "package-lock.json"))) await ensurePackages(folder);
  }
}

/**
 * @param {string} folder
 * @returns {string[]}
 */
function testsUnder(folder) {
  return readdirSync(join(ROOT, folder), { withFileTypes: true }).flatMap((entry) => {
    if (entry.isDirectory()) return entry.name === "node_modules" ? [] : testsUnder(join(folder, entry.name));
    return entry.name.endsWith(".test.mjs") ? [join(folder, entry.name)] : [];
  });
}
