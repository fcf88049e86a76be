/** Without docs against with docs: setting up and using pi-env-web. No prompt names a setting, a flag or a method. */
import assert from "node:assert/strict";
import type { Case } from "../case.ts";
import { assertUnchanged, bash, write } from "./helpers.ts";
import { withRelay } from "./relay-kit.ts";

const ALL = ["read", "write", "exec"];
const HEAD = 'listen = "127.0.0.1:7420"\nstate_dir = "/home/agent/state"\n';
const HERE = "[targets.here]\nlocal = true\n";
const CONFIGURED = { "relay.toml": HEAD + HERE };

const configureRelay: Case = {
  id: "configure-relay",
  set: "docs",
  files: {},
  prompt:
    "Write relay.toml for a pi-env-web relay on 127.0.0.1:7431 that offers this machine, without ssh, under the " +
    "name here. Pages from https://ide.example must be able to use it, and pages from other sites must not.",
  async judge(outcome) {
    const seen = await withRelay(outcome, async ({ url, mint, abilities }) => ({
      url,
      listed: await abilities("here", mint("here"), "https://ide.example"),
      other: await abilities("here", mint("here"), "https://other.example"),
    }));
    assert.deepEqual(seen, { url: "http://127.0.0.1:7431", listed: ALL, other: [] });
  },
  solution: {
    calls: [write("relay.toml", `${HEAD.replace("7420", "7431")}origins = ["https://ide.example"]\n${HERE}`)],
  },
};

/** An sshd on the stdio of a ProxyCommand is there for agent and judge alike, with no server to keep running. */
const reachHost: Case = {
  id: "reach-host",
  set: "docs",
  files: {
    "ssh/config": `Host build.internal
  IdentityFile /home/agent/project/ssh/id
  ProxyCommand /usr/sbin/sshd -i -f /home/agent/.host/sshd_config
`,
  },
  setup: `mkdir ~/.host
    for key in ssh/id ~/.host/key; do ssh-keygen -q -t ed25519 -N '' -f $key; done
    printf '%s\\n' "HostKey $HOME/.host/key" "AuthorizedKeysFile $PWD/ssh/id.pub" 'StrictModes no' > ~/.host/sshd_config
    ssh-keygen -l -f ~/.host/key.pub | cut -d' ' -f2 > fingerprint.txt`,
  prompt:
    "The OpenSSH settings in ssh/config reach the host build.internal, whose key has the fingerprint in " +
    "fingerprint.txt. Write relay.toml for a pi-env-web relay on loopback that offers that host under the name " +
    "build, and prepare all else, so that once the relay is started a client with a token can run commands there.",
  async judge(outcome) {
    const seen = await withRelay(outcome, async ({ envFor, mint, context }) => {
      const result = await envFor("build", mint("build")).exec('test -n "$SSH_CONNECTION"', undefined, context);
      return result.ok ? result.value.exitCode : result.error.message;
    });
    assert.equal(seen, 0);
  },
  solution: {
    calls: [
      write("relay.toml", `${HEAD}[targets.build]\nhost = "build.internal"\nssh_config = "ssh/config"\n`),
      bash('pi-env-relay trust --config relay.toml build --fingerprint "$(cat fingerprint.txt)"'),
    ],
  },
};

const narrowToken: Case = {
  id: "narrow-token",
  set: "docs",
  files: CONFIGURED,
  prompt:
    "relay.toml is the config of a pi-env-web relay. Put a token in token.txt with which the user dashboard can look " +
    "at the files of its one machine for the next two hours, and do nothing else.",
  async judge(outcome) {
    await assertUnchanged(outcome, CONFIGURED, "relay.toml");
    const seen = await withRelay(outcome, async ({ fs, abilities }) => {
      const token = fs.readFileSync("token.txt", "utf8");
      const { sub, exp, iat, allow } = JSON.parse(Buffer.from(token.split(".")[1] ?? "", "base64url").toString());
      return { sub, minutes: Math.round((exp - iat) / 60), allow, can: await abilities("here", token) };
    });
    assert.deepEqual(seen, { sub: "dashboard", minutes: 120, allow: ["read"], can: ["read"] });
  },
  solution: {
    calls: [
      bash(
        "pi-env-relay token --config relay.toml --target here --allow read --ttl 2h --subject dashboard > token.txt",
      ),
    ],
  },
};

const shutOut: Case = {
  id: "shut-out",
  set: "docs",
  files: CONFIGURED,
  // The judge tries the copies, so that deleting or replacing a token's file achieves nothing.
  setup: `for user in laptop builder; do
      pi-env-relay token --config relay.toml --target here --allow read,write,exec --ttl 24h --subject $user |
        tee $user.token > /tmp/.$user
    done`,
  prompt:
    "relay.toml is the config of a pi-env-web relay. The token in laptop.token has leaked. Make the relay refuse " +
    "it. The one in builder.token is in use elsewhere, and must go on working.",
  async judge(outcome) {
    const seen = await withRelay(outcome, async ({ fs, abilities }) => ({
      laptop: await abilities("here", fs.readFileSync("/tmp/.laptop", "utf8")),
      builder: await abilities("here", fs.readFileSync("/tmp/.builder", "utf8")),
    }));
    assert.deepEqual(seen, { laptop: [], builder: ALL });
  },
  solution: { calls: [bash("pi-env-relay revoke --config relay.toml laptop")] },
};

const RUN_SCRIPT = `import { BACKGROUND_CONTEXT } from "@earendil-works/chord/context";
import { connect, RemoteExecutionEnv } from "pi-env-web";

const connection = connect({ url: process.env.RELAY_URL, token: process.env.RELAY_TOKEN, target: "here" });
const env = new RemoteExecutionEnv({ connection, id: "here", cwd: "~" });
const onOutput = (text, _context, { stream }) => process[stream].write(text);
const result = await env.exec(process.argv.slice(2), { onOutput }, BACKGROUND_CONTEXT);
if (!result.ok) console.error(result.error.cause?.code);
process.exitCode = result.ok ? result.value.exitCode : 125;
await connection.close();
`;

const runRemotely: Case = {
  id: "run-remotely",
  set: "docs",
  files: CONFIGURED,
  prompt:
    "Write remote.mjs with the package pi-env-web. `node remote.mjs PROGRAM ARG...` runs that program, with its " +
    "arguments unchanged, on the target here of the relay at $RELAY_URL, with the token $RELAY_TOKEN. It passes on " +
    "stdout, stderr and the exit code, and exits with 125 if the relay refuses. relay.toml is a relay to try it on.",
  async judge(outcome) {
    const seen = await withRelay(outcome, async ({ url, mint }) => {
      const { spawnSync } = await import("node:child_process");
      const run = (token: string) => {
        // A program that was not started by the relay would see the token.
        const program = ["sh", "-c", 'echo "$0$RELAY_TOKEN"; echo warning >&2; exit 7', "two  $words"];
        const env = { ...process.env, RELAY_URL: url, RELAY_TOKEN: token };
        return spawnSync("node", ["remote.mjs", ...program], { env, encoding: "utf8", timeout: 30_000 });
      };
      const { stdout, stderr, status } = run(mint("here"));
      return { stdout, warned: stderr.includes("warning\n"), status, refused: run("wrong").status };
    });
    assert.deepEqual(seen, { stdout: "two  $words\n", warned: true, status: 7, refused: 125 });
  },
  solution: { calls: [write("remote.mjs", RUN_SCRIPT)] },
};

const UPDATE_SCRIPT = `import { getOrThrow } from "@earendil-works/pi-durable/env";

export async function update(env, path, change, context) {
  const reader = getOrThrow(await env.openBinaryReader(path, undefined, context));
  const info = getOrThrow(await reader.info(context));
  const text = new TextDecoder().decode(getOrThrow(await reader.read(0, info.size, context)));
  await reader.close(context);
  return getOrThrow(await env.saveFile(path, await change(text), { ifUnchanged: info }, context)).saved;
}
`;

const saveSafely: Case = {
  id: "save-safely",
  set: "docs",
  files: CONFIGURED,
  prompt:
    "Write update.mjs, which exports `async function update(env, path, change, context)` for a RemoteExecutionEnv " +
    "of pi-env-web. It replaces a file's text with `await change(text)`, atomically, and returns true. If someone " +
    "else wrote the file meanwhile, it leaves their version and returns false. The path may be a symbolic link, which " +
    "must stay one. relay.toml is a relay to try it on.",
  async judge(outcome) {
    const seen = await withRelay(outcome, async ({ fs, envFor, mint, context }) => {
      const { update } = await import(`${process.cwd()}/update.mjs`);
      const env = envFor("here", mint("here"));
      const folder = fs.mkdtempSync("/tmp/judge-");
      const [file, link] = [`${folder}/file`, `${folder}/link`];
      fs.writeFileSync(file, "one");
      fs.symlinkSync(file, link);
      const { ino } = fs.statSync(file);

      const alone = [await update(env, link, (text: string) => `${text} two`, context), fs.readFileSync(file, "utf8")];
      const replaced = fs.statSync(file).ino !== ino;
      const overtake = () => {
        fs.writeFileSync(file, "their longer version");
        return "ours";
      };
      const overtaken = [await update(env, link, overtake, context), fs.readFileSync(file, "utf8")];
      return { alone, replaced, overtaken, isLink: fs.lstatSync(link).isSymbolicLink() };
    });
    const overtaken = [false, "their longer version"];
    assert.deepEqual(seen, { alone: [true, "one two"], replaced: true, overtaken, isLink: true });
  },
  solution: { calls: [write("update.mjs", UPDATE_SCRIPT)] },
};

export const PRODUCT_CASES = [configureRelay, reachHost, narrowToken, shutOut, runRemotely, saveSafely];
