import assert from "node:assert/strict";
import { generateKeyPairSync } from "node:crypto";
import {
  chmodSync,
  chownSync,
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { createRelay, RELAY, ROOT, run, tempDir } from "../support/index.mjs";
import { refusal } from "./link.mjs";
import { makeCertificate } from "./support.mjs";

const TARGET = "[targets.here]\nlocal = true\n";
const TOKEN = ["token", "--target", "here", "--allow", "read"];

/** Runs a command on a config in `etc/` of a fresh home, from another folder. */
async function withConfig(content, command = ["check"], home = tempDir("config")) {
  mkdirSync(join(home, "etc"), { recursive: true });
  writeFileSync(join(home, "etc/relay.toml"), content);
  const env = { HOME: home, XDG_STATE_HOME: "" };
  return { home, ...(await run(RELAY, [...command, "--config", "etc/relay.toml"], { cwd: home, env })) };
}

describe("a config works as people save it", () => {
  const TEXT = `# Grüße\nstate_dir = "état"\ngrace = "1 Hour 30m"\nlisten = "localhost:0"\n${TARGET}`;
  for (const [name, content] of Object.entries({
    CRLF: TEXT.replaceAll("\n", "\r\n"),
    "a BOM": `\ufeff${TEXT}`,
    "UTF-16, as from PowerShell": Buffer.from(`\ufeff${TEXT}`, "utf16le"),
    "tabs, and no final newline": TEXT.replaceAll(" = ", "\t=\t").trimEnd(),
  })) {
    test(name, async () => {
      const { code, stderr, home } = await withConfig(content, TOKEN);
      assert.equal(code, 0, stderr);
      assert.ok(existsSync(join(home, "etc/état/signing.key")), "a relative path starts beside the config");
    });
  }

  for (const [line, folder] of [
    ['state_dir = "~/my state"', "my state"],
    ["", ".local/state/pi-env-relay"],
  ]) {
    test(`state in ${folder}, for its owner only`, async () => {
      const { home } = await withConfig(`${line}\n${TARGET}`, TOKEN);
      const modes = ["", "signing.key"].map((name) => statSync(join(home, folder, name)).mode & 0o777);
      assert.deepEqual(modes, [0o700, 0o600]);
    });
  }
});

describe("a wrong config is named by file, line and key, with the fix", () => {
  const top = (line) => `# A relay\n${line}\n${TARGET}`;
  for (const [content, expected] of [
    [top('graze = "1m"'), ":2: graze: unknown key; did you mean `grace`?"],
    [top('State-Dir = "x"'), ":2: State-Dir: unknown key; did you mean `state_dir`?"],
    [top("xyzzy = 1"), ":2: xyzzy: unknown key; the keys here are version, listen,"],
    [`${TARGET}grace = "1m"`, ":3: targets.here.grace: this key belongs above the first [table]"],
    [`${TARGET}identityfile = "k"`, ":3: targets.here.identityfile: unknown key; did you mean `identity_file`?"],
    [top("grace = 15"), ':2: grace: 15 has no unit; write "15s" or "15m"'],
    [top("grace = 15m"), ":2: grace: "],
    [top('grace = "soon"'), ':2: grace: "soon" is not a time'],
    [top("grace = “15m”"), "replace the curly quotes"],
    [top('grace\u00a0= "15m"'), "replace the no-break"],
    [top('grace = "1m"\ngrace = "2m"'), ":3: grace: duplicate key"],
    [top("").replaceAll("\n", "\r"), "save the file with LF or CRLF line ends"],
    [top("listen = 7420"), ':2: listen: expected an IP address and a port in quotes, such as "127.0.0.1:7420"'],
    [top('listen = "0.0.0.0:7420"'), ":2: listen: tokens and files would cross the network unencrypted"],
    [top('origins = ["ide.example"]'), ':2: origins[0]: "ide.example" is not a URL such as'],
    [top('origins = ["*"]'), ':2: origins[0]: "*" is a pattern'],
    [top('origins = ["https://a.example/app"]'), ':2: origins: an origin has no path; write "https://a.example"'],
    [top('state_dir = ""'), ":2: state_dir: name a folder"],
    [top("version = 2\nnovelty = 1"), ":2: version: this relay reads version 1, not 2; upgrade the relay"],
    [top("[limits]\nsessions = 0"), ":3: limits.sessions: it must be a whole number from 1"],
    [top("[limits]\nbuffer_per_session = 16"), ":3: limits.buffer_per_session: 16 B is not between 256.0 KiB"],
    [top('[tls]\ncertificate = "none.pem"\nkey = "k"'), ":3: tls.certificate: cannot read"],
    [top('[tls]\ncertificate = "relay.toml"\nkey = "k"'), "holds no certificate"],
    [top('[tokens]\npublic_keys = ["relay.toml"]'), ":3: tokens.public_keys: "],
    [top('[telemetry]\notlp_endpoint = "ftp://collector"'), ":3: telemetry.otlp_endpoint: it must start with http"],
    [top('[telemetry]\notlp_headers = { "a b" = "c" }'), ':3: telemetry.otlp_headers: "a b"'],
    [`${TARGET}[targets.gpu]\nhost = "a"\nport = 70000`, ":5: targets.gpu.port: "],
    [`${TARGET}[targets.gpu]\nuser = "me"`, ":3: targets.gpu: it needs `host"],
    ["", ": targets: there is none; add a table such as [targets.gpu]"],
    [Buffer.from(top("# Grüße"), "latin1"), ":2: this is not UTF-8; save the file as UTF-8"],
  ]) {
    test(expected, async () => {
      const { code, stdout, stderr } = await withConfig(content);
      assert.deepEqual([code, stdout], [78, ""]);
      assert.match(stderr, /^error: etc\/relay\.toml:.*\n$/);
      assert.ok(stderr.includes(expected), stderr);
    });
  }

  test("a key that is private, or that is another certificate's", async () => {
    const [one, two] = await Promise.all([1, 2].map(() => makeCertificate(tempDir("tls"))));
    const pair = await withConfig(top(`[tls]\ncertificate = "${one.files.certificate}"\nkey = "${two.files.key}"`));
    assert.match(pair.stderr, /:4: tls\.key: .*must be a pair/);
    const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
    writeFileSync(one.files.key, privateKey.export({ type: "pkcs8", format: "pem" }));
    assert.match((await withConfig(top(`tokens.public_keys = ["${one.files.key}"]`))).stderr, /openssl pkey -pubout/);
  });

  test("a public key that has lost a line", async () => {
    const path = join(tempDir("keys"), "backend.pub");
    const { publicKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
    for (const type of ["spki", "pkcs1"]) {
      writeFileSync(path, publicKey.export({ type, format: "pem" }).split("\n").toSpliced(3, 1).join("\n"));
      assert.match((await withConfig(top(`tokens.public_keys = ["${path}"]`))).stderr, /openssl pkey -pubout/, type);
    }
  });

  test("a public key of a size that could verify nothing", async () => {
    const path = join(tempDir("keys"), "backend.pub");
    for (const [type, options] of Object.entries({ rsa: { modulusLength: 1024 }, ec: { namedCurve: "P-521" } })) {
      writeFileSync(path, generateKeyPairSync(type, options).publicKey.export({ type: "spki", format: "pem" }));
      assert.match((await withConfig(top(`tokens.public_keys = ["${path}"]`))).stderr, /RSA of 2048 bits/);
    }
  });
});

test("keys and certificates may be saved as on Windows", async () => {
  const { certificate, key } = (await makeCertificate(tempDir("tls"))).files;
  const backend = join(tempDir("keys"), "backend.pub");
  writeFileSync(backend, generateKeyPairSync("ed25519").publicKey.export({ type: "spki", format: "pem" }));
  for (const [path, encoding] of Object.entries({ [certificate]: "utf8", [key]: "utf16le", [backend]: "utf16le" })) {
    writeFileSync(path, `\ufeff${readFileSync(path, "utf8").replaceAll("\n", "\r\n")}`, encoding);
  }
  const settings = `tokens.public_keys = ["${backend}"]\n[tls]\ncertificate = "${certificate}"\nkey = "${key}"`;
  assert.equal((await withConfig(`${settings}\n${TARGET}`)).stderr, "");
});

test("root is kept from leaving its files in another user's state folder", async () => {
  const [folder, isRoot] = [tempDir("state"), process.getuid() === 0];
  writeFileSync(join(folder, "relay.toml"), `state_dir = "${isRoot ? "." : "/usr"}"\n${TARGET}`);
  // Only root can give a folder away. To any other user's namespace, root's own folders seem to be nobody's.
  if (isRoot) chownSync(folder, 65534, 65534);
  const revoke = [RELAY, "revoke", "--config", join(folder, "relay.toml"), "somebody"];
  const { stderr } = await run(isRoot ? "env" : "unshare", isRoot ? revoke : ["-Ur", ...revoke]);
  assert.match(stderr, /sudo -u '#65534'/);
  assert.deepEqual(readdirSync(folder), ["relay.toml"]);
});

test("plain text beyond loopback takes an explicit setting", async () => {
  assert.equal((await withConfig(`listen = "0.0.0.0:7420"\nallow_plaintext = true\n${TARGET}`)).code, 0);
});

test("the sample in deploy/ is a good config", async () => {
  assert.equal((await withConfig(readFileSync(join(ROOT, "deploy/relay.toml")))).stderr, "");
});

test("docs/config.md names every key", async () => {
  const page = readFileSync(join(ROOT, "docs/config.md"), "utf8");
  for (const table of ["", "tls", "tokens", "limits", "telemetry", "targets.x"]) {
    const { stderr } = await withConfig(`${table && `[${table}]`}\nxyzzy = 1`);
    for (const key of stderr.trim().split("the keys here are ")[1].split(", ")) {
      assert.ok(page.includes(`\`${key}\``) || page.includes(`\`[${key}`), key);
    }
  }
});

test("a state folder that is open to all, or of a later version, is refused", async () => {
  const config = `state_dir = "state"\n${TARGET}`;
  const { home } = await withConfig(config, TOKEN);
  chmodSync(join(home, "etc/state"), 0o777);
  assert.match((await withConfig(config, TOKEN, home)).stderr, /chmod 700/);
  chmodSync(join(home, "etc/state"), 0o700);
  writeFileSync(join(home, "etc/state/version"), "2\n");
  assert.match((await withConfig(config, TOKEN, home)).stderr, /version "2".*upgrade the relay/);
});

test("a state folder and tokens of version 1 still mean the same", async (t) => {
  const fixtures = join(import.meta.dirname, "fixtures");
  const relay = await createRelay({ targets: { gpu: { host: "127.0.0.1", port: 9 } } });
  t.after(() => relay.stop());
  cpSync(join(fixtures, "state-1"), relay.stateDir, { recursive: true });
  chmodSync(relay.stateDir, 0o700);
  await relay.serve();
  const tokens = JSON.parse(readFileSync(join(fixtures, "tokens-1.json"), "utf8"));
  for (const [name, expected] of Object.entries({ current: "accepted", previous: "accepted", revoked: "revoked" })) {
    assert.equal((await refusal(relay.url, tokens[name])).code, expected, name);
  }
  // Forgetting finds the key only if it is still filed under the same name.
  const knownHosts = () => readFileSync(join(relay.stateDir, "known_hosts"), "utf8");
  assert.match(knownHosts(), /ssh-ed25519/);
  await relay.cli("trust", "gpu", "--forget");
  assert.equal(knownHosts(), "");
});
