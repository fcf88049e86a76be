// Both halves installed from a git URL, by the commands that the manual gives.
import assert from "node:assert/strict";
import { existsSync, globSync, mkdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { test } from "node:test";
import { output, RELEASE, ROOT, RUST_HOMES, removeDir, tempDir } from "../support/index.mjs";
import { ANSWER, createProject, serveProject } from "./project.mjs";

/** A repository whose one commit is the checkout as it is now. */
async function publish() {
  const repository = tempDir("git");
  const identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"];
  const git = (...args) => output("git", ["--git-dir", repository, "--work-tree", ROOT, ...identity, ...args]);
  await output("git", ["init", "--bare", "-q", repository]);
  await git("add", "--all");
  await git("commit", "-q", "--no-verify", "-m", "Snapshot");
  return repository;
}

/** A copy of the checkout's build folder, so that only our own crates are compiled again, and not all they use. */
async function warmBuildFolder() {
  const copy = tempDir("target");
  for (const profile of ["release", "bindgen", "wasm", "wasm32-unknown-unknown/wasm"]) {
    mkdirSync(join(copy, profile), { recursive: true });
    const parts = [".fingerprint", "build", "deps"].map((part) => join(dirname(RELEASE), profile, part));
    await output("cp", ["-Rp", ...parts.filter(existsSync), join(copy, profile)]);
    // Cargo takes a crate from git to be unchanged, and would use whatever was once built of it.
    globSync(join(copy, profile, ".fingerprint/pi-env*")).forEach(removeDir);
  }
  return copy;
}

test("cargo install and npm install of a git URL give a relay and a client that run a command and a job", async (t) => {
  const repository = await publish();
  t.after(() => globSync(`${RUST_HOMES.CARGO_HOME}/git/{db,checkouts}/${basename(repository)}-*`).forEach(removeDir));
  const env = { CARGO_TARGET_DIR: await warmBuildFolder(), CARGO_INCREMENTAL: "0" };

  const prefix = tempDir("cargo");
  // Optimising would take minutes and show nothing more.
  const quickly = ["", "-common", "-host", "-protocol", "-relay", "-screen", "-session", "-tools"].map(
    (name) => `--config=profile.release.package.pi-env${name}.opt-level=0`,
  );
  const install = ["install", "--locked", "--git", `file://${repository}`, "pi-env-relay"];
  await output("cargo", [...install, "--root", prefix, ...quickly], { cwd: prefix, env });
  const project = await createProject(`git+file://${repository}`, { ...env, npm_config_prefer_offline: "true" });

  const served = await serveProject(project, join(prefix, "bin/pi-env-relay"));
  t.after(() => served.stop());
  for (const program of ["program.js", "job.js"]) {
    assert.equal(await output("node", [program], { cwd: project }), `${ANSWER}\n`);
  }
});
