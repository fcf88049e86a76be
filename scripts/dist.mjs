// npm run dist [-- --out FOLDER --no-build]: the npm tarball, the relay's archive and their checksums.
import { createHash } from "node:crypto";
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { parseArgs } from "node:util";
import { build, crossBuild, OWN_PLATFORM } from "./lib/parts.mjs";
import { RELEASE, ROOT } from "./lib/paths.mjs";
import { announce, main, run, USER_ENV } from "./lib/shell.mjs";

const { name, version } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));

/**
 * Writes a list that `sha256sum -c` reads.
 * @param {string} folder
 * @param {string[]} files
 */
function writeChecksums(folder, files) {
  const lines = files.sort().map((file) => {
    const hash = createHash("sha256").update(readFileSync(file)).digest("hex");
    return `${hash}  ${relative(folder, file)}\n`;
  });
  writeFileSync(join(folder, "SHA256SUMS"), lines.join(""));
}

/** @param {string} out */
async function packClient(out) {
  await run("npm", ["pack", "--ignore-scripts", "--loglevel=warn", "--pack-destination", out]);
  return join(out, `${name}-${version}.tgz`);
}

/**
 * The relay looks for `daemons/` and `ide/` beside itself.
 * @param {string} out
 */
async function packRelay(out) {
  const stem = `pi-env-relay-${version}-${OWN_PLATFORM}`;
  const folder = join(out, stem);
  rmSync(folder, { recursive: true, force: true });
  /** @type {(from: string, to: string) => void} */
  const add = (from, to) => cpSync(from, join(folder, to), { recursive: true, dereference: true });
  add(join(RELEASE, "pi-env-relay"), "pi-env-relay");
  // A static build for this platform, if there is one, replaces it in the next line.
  add(join(RELEASE, "pi-env"), `daemons/pi-env-${OWN_PLATFORM}`);
  if (existsSync(join(RELEASE, "daemons"))) add(join(RELEASE, "daemons"), "daemons");
  add(join(ROOT, "www/dist"), "ide");
  for (const path of ["LICENSE", "README.md", "docs", "deploy"]) add(join(ROOT, path), path);

  const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  writeChecksums(
    folder,
    files.map((file) => join(file.parentPath, file.name)),
  );
  // Unpacked by root, files would otherwise belong to whoever has the builder's user id.
  const owner = process.platform === "linux" ? ["--owner=0", "--group=0"] : ["--uid=0", "--gid=0"];
  await run("tar", ["-czf", `${stem}.tar.gz`, "--numeric-owner", ...owner, stem], { cwd: out });
  rmSync(folder, { recursive: true });
  return `${folder}.tar.gz`;
}

await main(async () => {
  const { values } = parseArgs({ options: { out: { type: "string" }, "no-build": { type: "boolean" } } });
  const out = values.out ? resolve(USER_ENV.INIT_CWD ?? "", values.out) : join(ROOT, "release");
  if (!values["no-build"]) {
    await build();
    await crossBuild([]);
  }
  announce("Packing");
  mkdirSync(out, { recursive: true });
  const packages = await Promise.all([packClient(out), packRelay(out)]);
  writeChecksums(out, packages);
  console.log([...packages, join(out, "SHA256SUMS")].join("\n"));
});
