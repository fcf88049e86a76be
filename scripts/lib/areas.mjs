// An area is a folder of tests/. Its area.json names the tools that it needs, and its package.json any npm packages.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "./paths.mjs";
import { buildReleased } from "./released.mjs";
import { ensurePackages, ensureTools } from "./tools.mjs";

/**
 * @typedef {object} Area
 * @property {string} name
 * @property {string[]} tools Names from catalog.mjs.
 * @property {boolean} alone Whether it cannot share the machine with another area.
 * @property {boolean} slow Whether it takes minutes, and so should start first.
 * @property {boolean} released Whether it runs the last release, which is then built too.
 * @property {boolean} optional Whether it runs only when it is named, as for a large download.
 * @property {string[]} files Its tests, relative to the checkout.
 */

/**
 * @param {string} name
 * @returns {Area}
 */
export function readArea(name) {
  const folder = join(ROOT, "tests", name);
  const settings = join(folder, "area.json");
  const given = existsSync(settings) ? JSON.parse(readFileSync(settings, "utf8")) : {};
  return {
    name,
    tools: [],
    alone: false,
    slow: false,
    released: false,
    optional: false,
    ...given,
    files: testsUnder(join("tests", name)),
  };
}

export function listAreas() {
  const folders = readdirSync(join(ROOT, "tests"), { withFileTypes: true }).filter((entry) => entry.isDirectory());
  const areas = folders.map((folder) => readArea(folder.name)).filter((area) => area.files.length > 0);
  return areas.sort((a, b) => Number(b.slow) - Number(a.slow));
}

/** @param {Area[]} areas */
export function toolsOf(areas) {
  return ["node", "ps", ...areas.flatMap((area) => area.tools)];
}

/**
 * @param {Area[]} areas
 * @param {string[]} [tools]
 */
export async function prepareAreas(areas, tools = toolsOf(areas)) {
  await ensureTools(tools);
  await ensurePackages();
  for (const { name } of areas) {
    const folder = join(ROOT, "tests", name);
    if (existsSync(join(folder, "package-lock.json"))) await ensurePackages(folder);
  }
  if (areas.some((area) => area.released)) await buildReleased();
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
