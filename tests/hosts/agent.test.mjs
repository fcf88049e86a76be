// Forwarding the relay's ssh agent to a host.
import assert from "node:assert/strict";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { connect, RemoteExecutionEnv } from "pi-env-web";
import { generateKey, output, RELAY, start, tempDir, waitFor } from "../support/index.mjs";
import { exec, put, setUp, sshdFor } from "./host.mjs";
import { CLIENTS } from "./servers.mjs";

/** An agent that holds `key`, and the variable that names it. */
async function startAgent(t, key) {
  const env = { SSH_AUTH_SOCK: join(tempDir("agent"), "socket") };
  const agent = start("ssh-agent", ["-D", "-a", env.SSH_AUTH_SOCK]);
  t.after(() => agent.stop());
  await waitFor(() => existsSync(env.SSH_AUTH_SOCK));
  await output("ssh-add", ["-q", key], { env });
  return env;
}

async function agentWithNewKey(t) {
  const key = join(tempDir("key"), "id");
  const fingerprint = await generateKey(key);
  return { fingerprint, env: await startAgent(t, key) };
}

/** The sshd's own ssh config turns the agent off. */
const withConfig = (text) => ({ ssh_config: put(join(tempDir("config"), "config"), `IdentitiesOnly yes\n${text}\n`) });

describe("the agent", { concurrency: 2 }, () => {
  for (const [client, variables] of CLIENTS) {
    for (const sessions_per_login of [1, 10]) {
      test(`is there for each session with forward_agent, with ${client} and ${sessions_per_login} per login`, async (t) => {
        const { fingerprint, env } = await agentWithNewKey(t);
        const target = { ...withConfig(""), forward_agent: true, sessions_per_login };
        const host = await setUp(t, { target, env: { ...variables, ...env } });
        const [first, second] = [await host.connect(), await host.connect()];
        for (const { env } of [first, second]) assert.ok((await exec(env, "ssh-add -l")).includes(fingerprint));
        await first.connection.close();
        assert.ok((await exec(second.env, "ssh-add -l")).includes(fingerprint));
      });
    }
  }

  test("stays behind by default, whatever the ssh config says", async (t) => {
    const { env } = await agentWithNewKey(t);
    const host = await setUp(t, { target: withConfig("ForwardAgent yes"), env });
    assert.equal(await exec((await host.connect()).env, 'echo "[$SSH_AUTH_SOCK]"'), "[]\n");
  });

  test("stays behind for a session that is confined to a folder", async (t) => {
    const { env } = await agentWithNewKey(t);
    const host = await setUp(t, { target: { ...withConfig(""), forward_agent: true }, env });
    const print = 'echo "[$SSH_AUTH_SOCK]"';
    assert.notEqual(await exec((await host.connect()).env, print), "[]\n");
    const root = tempDir("root");
    const { connection } = await host.connect({ token: await host.relay.token({ root }) });
    assert.equal(await exec(new RemoteExecutionEnv({ connection, id: "confined", cwd: root }), print), "[]\n");
  });

  test("is missed by the doctor, if there is none to forward", async (t) => {
    const host = await setUp(t, { target: { forward_agent: true } });
    assert.match(await host.works(), /warning: there is no ssh agent to forward/);
  });

  test("lets git push from the host with up --forward-agent", async (t) => {
    const [sshd, forge, home] = [await sshdFor(t), await sshdFor(t), tempDir("home")];
    await output("git", ["init", "-q", "--bare", join(forge.home, "app.git")]);
    put(join(home, ".ssh/config"), `IdentitiesOnly yes\nIdentityFile ${sshd.identityFile}\n`);
    const flags = ["--port", "0", "--fingerprint", sshd.fingerprint, "--forward-agent"];
    const env = { HOME: home, XDG_STATE_HOME: undefined, ...(await startAgent(t, forge.identityFile)) };
    const up = start(RELAY, ["up", `${sshd.user}@127.0.0.1:${sshd.port}`, ...flags], { env });
    t.after(() => up.stop());
    const [, address, hash] = await up.waitForOutput(/http:(\S+)\/#(token=\S+)\s/);
    assert.doesNotMatch(up.stderr, /no ssh agent/);
    const { token, target } = Object.fromEntries(new URLSearchParams(hash));
    const connection = connect({ url: `ws:${address}`, token, target });
    t.after(() => connection.close());

    const known = put(join(sshd.home, "known_hosts"), `[127.0.0.1]:${forge.port} ${forge.hostPublicKey}\n`);
    writeFileSync(join(sshd.home, "ssh_config"), `UserKnownHostsFile ${known}\nIdentityFile none\nBatchMode yes\n`);
    const url = `ssh://${forge.user}@127.0.0.1:${forge.port}${forge.home}/app.git`;
    const steps = [
      "git init -q app && cd app",
      "git -c user.name=test -c user.email=test@example.com commit -q --allow-empty -m pushed",
      `GIT_SSH_COMMAND='ssh -F ${sshd.home}/ssh_config' git push -q ${url} HEAD:refs/heads/main`,
    ];
    await exec(new RemoteExecutionEnv({ connection, id: "up", cwd: sshd.home }), steps.join(" && "));
    assert.equal(await output("git", ["-C", join(forge.home, "app.git"), "log", "--format=%s", "main"]), "pushed\n");
  });
});
