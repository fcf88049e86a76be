// The client's path rules against Node's own `path` and `fileURLToPath`, on strings glued from awkward pieces.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join, posix, win32 } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { context, getOrThrow, startChain, tempDir } from "../support/index.mjs";
import { Random } from "./random.mjs";

const SEED = Number(process.env.PI_ENV_SEED ?? 1);
const CASES = Number(process.env.PI_ENV_CASES ?? 10_000);

const STARTS = [
  ...["", "", "", "", "/", "//", "///", "\\", "\\\\", "~", "~/", "~\\", "C:", "c:\\", "C:/", "D:", "d:", "E:", "1:"],
  ...["\\\\server\\share", "//server/share/", "\\\\SERVER\\", "\\\\?\\", "\\\\.\\", "//?/C:/", "\\\\?\\UNC\\"],
  ...["file://", "file:///", "file:///C:/", "file:///c|/", "file://localhost/", "file://server/", "file:/", "FILE:///"],
  ...["file://bücher.example/", "file://[::1]/", "file://C:/"],
];
const PIECES = [
  ...["/", "/", "/", "\\", "\\", "\\", ".", "..", "..", "...", "a", "b", "B.txt", " ", "~", ":", "C:", "?", "#", "|"],
  ...["NUL", "con", "COM1", "lpt¹", "AUX:", "é", "😀", "\ud83d", "\udc00", "\0", "\t", "\n"],
  ...["%", "%20", "%2F", "%2e", "%5c", "%C3%A9", "%ff", "%00", "%ED%A0%80", "%zz"],
];

const HOSTS = {
  POSIX: {
    path: posix,
    hello: { os: "linux", separator: "/", home: "/home/me", cwd: "/start", driveCwds: {} },
    cwds: ["/", "/work", "/work/deep/", "//work/../x"],
  },
  Windows: {
    path: win32,
    hello: { os: "windows", separator: "\\", home: "C:\\Users\\me", cwd: "C:\\start", driveCwds: { "D:": "D:\\data" } },
    cwds: ["C:\\", "C:\\work", "c:/work/deep/", "D:\\other", "\\\\server\\share\\work", "\\\\?\\C:\\long", "\\rooted"],
  },
};

function drawPath(random) {
  return random.pick(STARTS) + random.list(0, 6, () => random.pick(PIECES)).join("");
}

/** What `NodeExecutionEnv` would give on that host. It cannot be asked itself, since it is tied to this system. */
function expectedAbsolute({ path, hello }, cwd, given) {
  const windows = path === win32;
  let expanded = given;
  if (given === "~") expanded = hello.home;
  else if ((windows ? /^~[/\\]/ : /^~\//).test(given)) expanded = path.join(hello.home, given.slice(2));
  else if (given.startsWith("file://")) expanded = attempt(() => fileURLToPath(given, { windows })) ?? given;
  return asProcessOn(hello, () => (path.isAbsolute(expanded) ? path.resolve(expanded) : path.resolve(cwd, expanded)));
}

/** A known difference: Node decodes a server's name from Punycode, and the client, which has no decoder, does not. */
function namesForeignServer({ path }, given) {
  return path === win32 && given.startsWith("file://") && URL.parse(given)?.hostname.includes("xn--");
}

function attempt(work) {
  try {
    return work();
  } catch {
    return undefined;
  }
}

/** `resolve` looks at the working directory, and on Windows at each drive's in a variable such as `=D:`. */
function asProcessOn(hello, work) {
  const real = { cwd: process.cwd, env: process.env };
  const drives = Object.entries(hello.driveCwds).flatMap(([drive, cwd]) => [
    [`=${drive}`, cwd],
    [`=${drive.toLowerCase()}`, cwd],
  ]);
  Object.assign(process, { cwd: () => hello.cwd, env: Object.fromEntries(drives) });
  try {
    return work();
  } finally {
    Object.assign(process, real);
  }
}

async function envOn(t, hello) {
  const daemon = join(tempDir("paths"), "daemon");
  const script = join(import.meta.dirname, "hello-daemon.mjs");
  writeFileSync(daemon, `#!/bin/sh\nexec "$NODE" "$SCRIPT" "$@"\n`, { mode: 0o755 });
  const HELLO = JSON.stringify({ protocol: 1, version: "0", pid: 1, arch: "x86_64", tmpdir: hello.cwd, ...hello });
  const relay = { targets: { local: { daemon } }, env: { HELLO, NODE: process.execPath, SCRIPT: script } };
  const chain = await startChain({ target: "local", relay });
  t.after(() => chain.stop());
  return chain.env;
}

for (const [name, host] of Object.entries(HOSTS)) {
  test(`${name} paths are resolved and joined as Node does`, async (t) => {
    const [env, random, wrong] = [await envOn(t, host.hello), new Random(SEED), []];
    const check = (input, result, node) =>
      getOrThrow(result) === node || wrong.push({ input, node, ours: result.value });
    for (let index = 0; index < CASES; index++) {
      const [cwd, path, parts] = [random.pick(host.cwds), drawPath(random), random.list(0, 3, () => drawPath(random))];
      env.cwd = cwd;
      if (!namesForeignServer(host, path))
        check({ cwd, path }, await env.absolutePath(path, context), expectedAbsolute(host, cwd, path));
      check(parts, await env.joinPath(parts, context), host.path.join(...parts));
    }
    const shortest = wrong.map((found) => JSON.stringify(found)).sort((one, other) => one.length - other.length);
    assert.equal(wrong.length, 0, `PI_ENV_SEED=${SEED}: ${wrong.length} differ\n${shortest.slice(0, 20).join("\n")}`);
  });
}

test("an env's own folder may be relative to the home", async (t) => {
  const env = await envOn(t, HOSTS.POSIX.hello);
  for (const [cwd, expected] of Object.entries({ "~": "", "": "", "~/app": "/app", app: "/app", "a/../b": "/b" })) {
    env.cwd = cwd;
    assert.equal(getOrThrow(await env.absolutePath("x", context)), `/home/me${expected}/x`);
  }
});
