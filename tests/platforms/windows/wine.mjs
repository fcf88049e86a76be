// The Windows daemon under Wine, behind the real relay and client.
import { existsSync, mkdirSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { output, run, startChain, tempDir } from "../../support/index.mjs";
import { BUILT, shippedDaemon } from "../daemons.mjs";
import { compile } from "./probe.mjs";

/** It takes long to make, so it is kept with the builds. */
const PREFIX = join(BUILT, "wine");
const DRIVE_Z = join(PREFIX, "dosdevices/z:");
const SHIM = join(PREFIX, "drive_c/windows/system32/bcryptprimitives.dll");

/** Gives `driveC`, `stop()` and `chain()`, whose daemon may have `variables`, or start after a line of cmd.exe's. */
export async function startWine() {
  const daemon = await shippedDaemon("windows-x64");
  const dir = tempDir("wine");
  const env = {
    WINEPREFIX: PREFIX,
    WINEDEBUG: "-all",
    // Wine would offer to download the first two, and write menus into the home folder.
    WINEDLLOVERRIDES: "mscoree,mshtml,winemenubuilder.exe=",
    HOME: dir,
    TMPDIR: dir,
    DISPLAY: "",
    LC_ALL: "C.UTF-8",
  };
  // Its server and services would keep the pipes of whoever started them open.
  const detached = (program, ...args) => run(program, args, { env, stdio: ["pipe", "ignore", "ignore"] });
  const ready = join(PREFIX, ".made-by");
  const isNew = !existsSync(ready);
  if (isNew) rmSync(PREFIX, { recursive: true, force: true });
  mkdirSync(PREFIX, { recursive: true });
  await detached("wineserver", "-p");
  await detached("wineboot");
  // Drive Z is a link to the root, which tools that walk the checkout would follow. This way it dangles afterwards.
  rmSync(DRIVE_Z, { force: true });
  symlinkSync("/", join(dir, "root"));
  symlinkSync(join(dir, "root"), DRIVE_Z);
  if (!existsSync(SHIM)) await compile("prng.c", SHIM, "-shared");
  if (isNew) {
    await output("wine", ["winecfg", "-v", "win10"], { env });
    writeFileSync(ready, await output("wine", ["--version"], { env }));
  }

  const chains = [];
  return {
    driveC: realpathSync(join(PREFIX, "drive_c")),

    async chain({ variables, afterCmd } = {}) {
      const launcher = join(dir, `pi-env-${chains.length}`);
      const command = afterCmd ? `cmd /c '${afterCmd} & Z: & ${basename(daemon)}'" $*"` : `'${daemon}' "$@"`;
      const settings = Object.entries({ ...env, ...variables }).map(([name, value]) => `${name}='${value}'`);
      const script = `#!/bin/sh\ncd '${BUILT}' && exec env ${settings.join(" ")} wine ${command}\n`;
      writeFileSync(launcher, script, { mode: 0o755 });
      const chain = await startChain({ target: "local", relay: { targets: { local: { daemon: launcher } } } });
      chains.push(chain);
      // Wine shows this machine's files as drive Z.
      const localFolder = chain.folder;
      chain.folder = async () => `Z:${(await localFolder()).replaceAll("/", "\\")}`;
      chain.env = await chain.newEnv();
      chain.cwd = chain.env.cwd;
      return chain;
    },

    async stop() {
      for (const chain of chains) await chain.stop();
      // These reach only the processes of this prefix.
      await detached("wineserver", "-k");
      await detached("wineserver", "-w");
    },
  };
}
