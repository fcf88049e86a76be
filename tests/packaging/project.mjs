// A user's project outside the checkout, and a relay for it to talk to.
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { output, ROOT, startRelay, startSshd, tempDir } from "../support/index.mjs";

export const MANIFEST = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
/** What `firstCall` in fixtures/app/call.js gives when it works, and what job.js prints. */
export const ANSWER = "42 over ssh";

/** The path of a program among this area's packages. */
export const tool = (name) => join(import.meta.dirname, "node_modules/.bin", name);

/** Makes a project of fixtures/app, and runs `npm install SPEC` in it. */
export async function createProject(spec, env) {
  const project = tempDir("app");
  cpSync(join(import.meta.dirname, "fixtures/app"), project, { recursive: true });
  writeFileSync(join(project, "package.json"), JSON.stringify({ private: true, type: "module" }));
  await output("npm", ["install", "--prefer-offline", "--no-audit", "--no-fund", spec], { cwd: project, env });
  return project;
}

/** Serves an ssh target with the relay `binary`, and tells the project how to reach it. */
export async function serveProject(project, binary, origins) {
  const sshd = await startSshd();
  const relay = await startRelay({ sshd, binary, settings: { origins } });
  const settings = { url: relay.url, token: await relay.token(), target: "ssh" };
  writeFileSync(join(project, "settings.js"), `export default ${JSON.stringify(settings)};`);
  return { relay, settings, stop: () => relay.stop().then(sshd.stop) };
}
