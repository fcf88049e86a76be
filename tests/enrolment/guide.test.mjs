// Runs the code of docs/enrolment.md, with only its ports and paths changed.
import assert from "node:assert/strict";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { readPage } from "../packaging/markdown.mjs";
import { output, RELAY, ROOT, start, tempDir } from "../support/index.mjs";
import { machineFor, request } from "./support.mjs";

const { samples } = readPage("docs/enrolment.md");
const inLanguage = (wanted) => samples.filter(({ language }) => language === wanted).map(({ code }) => code);
const argumentsOf = (command) => command.split(" ").slice(1);

/** A folder in which the samples' imports resolve as in an application. */
function makeProject() {
  const outer = tempDir("guide");
  const project = join(outer, "app");
  mkdirSync(join(project, "node_modules"), { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), join(outer, "node_modules"));
  symlinkSync(ROOT, join(project, "node_modules/pi-env-web"));
  return project;
}

test("the guide goes from an empty relay to a first command", async (t) => {
  const [serve, printFingerprint, addKey, mintAdmin] = inLanguage("sh");
  const [cwd, home] = [makeProject(), tempDir("owner")];
  const config = inLanguage("toml")[0].replace(":7420", ":0").replace("[]", '["127.0.0.1"]');
  writeFileSync(join(cwd, "relay.toml"), config);
  const relay = start(RELAY, argumentsOf(serve), { cwd, env: { TMPDIR: cwd } });
  t.after(() => relay.stop());
  const [, httpUrl] = await relay.waitForOutput(/listening on (\S+)\s/);

  process.env.RELAY_URL = httpUrl;
  process.env.RELAY_SIGNING_KEY = readFileSync(join(cwd, "state/signing.key"), "utf8");
  const [backend, page] = await Promise.all(
    inLanguage("js").map((code, index) => {
      writeFileSync(join(cwd, `${index}.mjs`), code);
      return import(pathToFileURL(join(cwd, `${index}.mjs`)));
    }),
  );

  const sshd = await machineFor(t, { options: [`AuthorizedKeysFile ${home}/.ssh/authorized_keys`] });
  const asOwner = (command) => output("sh", ["-c", command], { env: { HOME: home } });
  const fingerprint = await asOwner(printFingerprint.replace("/etc/ssh/ssh_host_ed25519_key", `${sshd.dir}/host_key`));
  const { name, publicKey } = await backend.addMachine({ ...sshd.machine, fingerprint });

  const shape = (check) => ({ ...check, steps: check.steps.map(({ detail, message, ...step }) => step) });
  const before = await backend.checkMachine(name);
  assert.deepEqual(shape(before), shape(JSON.parse(inLanguage("json")[0])));
  assert.match(before.steps.at(-1).message, /add the target's `publicKey`.*authorized_keys/);

  await asOwner(addKey.replace("PUBLIC_KEY", publicKey));
  const after = await backend.checkMachine(name);
  assert.deepEqual(
    [after.ok, after.steps.at(-1).step, typeof after.canConfine],
    [true, "first call", "boolean"],
    after.steps.at(-1).message,
  );
  const getToken = () => backend.tokenFor("user-42", name);
  assert.equal(await page.firstCommand(httpUrl, name, getToken), await output("uname", ["-s"]));

  const admin = (await output(RELAY, argumentsOf(mintAdmin), { cwd })).trim();
  assert.equal((await request({ httpUrl }, admin, "GET", "/targets")).body.targets[0].name, name);
  await backend.removeMachine(name);
  await assert.rejects(backend.checkMachine(name), { code: "unknown_target" });
  await assert.rejects(page.firstCommand(httpUrl, name, getToken), /has no target/);
});
