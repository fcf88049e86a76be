// An upgrade in place: this relay takes over the config and the state folder that the released one wrote.
import assert from "node:assert/strict";
import { test } from "node:test";
import { connect, RemoteExecutionEnv } from "pi-env-web";
import { context, createRelay, getOrThrow, RELAY, RELEASED, start, startSshd } from "../support/index.mjs";

test("the config, trusted hosts, tokens and revocations of the released relay hold after an upgrade", async (t) => {
  const sshd = await startSshd();
  const old = await createRelay({
    sshd,
    binary: RELEASED.relay,
    settings: { grace: "5m", origins: ["https://ide.example"] },
  });
  let upgraded;
  t.after(async () => {
    await upgraded?.stop("SIGTERM", 500);
    await old.stop();
    await sshd.stop();
  });
  const [kept, revoked] = await Promise.all(["alice", "bob"].map((subject) => old.token({ subject })));
  assert.equal((await old.cli("revoke", "bob")).code, 0);

  async function withEnv(url, token, use) {
    const connection = connect({ url, token, target: "ssh" });
    return use(new RemoteExecutionEnv({ connection, id: "host", cwd: "~" })).finally(connection.close);
  }
  // This also leaves the released daemon on the host.
  await old.serve();
  getOrThrow(await withEnv(old.url, kept, (env) => env.writeFile("note", "from before", context)));
  await old.process.stop("SIGTERM");

  upgraded = start(RELAY, ["serve", "--config", old.config], { env: { HOME: old.home } });
  const [, address] = await upgraded.waitForOutput(/listening on http:\/\/(\S+)\s/);
  const read = (token) => withEnv(`ws://${address}`, token, (env) => env.readTextFile("note", context));
  assert.equal(getOrThrow(await read(kept)), "from before");
  assert.match((await read(revoked)).error.message, /revoked/);
});
