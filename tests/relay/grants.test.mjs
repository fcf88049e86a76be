import assert from "node:assert/strict";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { startRelay, startSshd, tempDir } from "../support/index.mjs";
import { dial, ERROR, Link, refusal } from "./link.mjs";
import { ALL, mint, relayFor } from "./support.mjs";

let sshd;
let relay;
before(async () => {
  sshd = await startSshd();
  relay = await startRelay({ sshd, trust: false });
});
after(async () => {
  await relay.stop();
  await sshd.stop();
});

/** Every operation, under the grant that it needs. Those that can change something do. */
function operations(cwd) {
  const [path, handle, target] = [join(cwd, "file"), 999, 999];
  const beside = (name) => join(cwd, name);
  return {
    any: { hello: { protocol: 1 }, close: { handle } },
    read: {
      lstat: { path },
      realpath: { path },
      open: { path },
      pread: { handle, length: 1 },
      fstat: { handle },
      scanLines: { handle, startLine: 0 },
      opendir: { path: cwd },
      readdir: { handle, max: 1 },
      listFiles: { path: cwd },
      watch: { targets: [{ path: cwd }] },
    },
    write: {
      write: { path },
      writeChunk: { handle },
      truncate: { path, size: 1 },
      fsync: { path },
      save: { path },
      saveCommit: { handle },
      mkdir: { path: beside("folder") },
      mkdtemp: { path: beside("temporary") },
      rename: { path, to: beside("renamed") },
      rm: { path: beside("doomed") },
    },
    exec: {
      exec: { cwd, command: "touch by-exec" },
      pty: { cwd, cols: 80, rows: 24, argv: ["touch", "by-pty"] },
      ptyWrite: { target },
      ptyResize: { target, cols: 1, rows: 1 },
      ptyForeground: { target },
      process: { cwd, argv: ["touch", "by-process"] },
      processWrite: { target },
      processCloseStdin: { target },
      credit: { target, offset: 1 },
      listTerminals: {},
      attachTerminal: { target },
    },
    none: { forwardSet: { port: 80 }, Exec: { cwd, command: "touch by-case" }, "": {} },
  };
}

const snapshot = (folder) =>
  readdirSync(folder).map((name) => {
    const about = statSync(join(folder, name), { bigint: true });
    return [name, about.ino, about.mtimeNs, about.isFile() && readFileSync(join(folder, name), "utf8")];
  });

for (let bits = 1; bits < 16; bits++) {
  const allow = ALL.filter((_, index) => bits & (1 << index));
  test(`every operation under the grants ${allow}`, async () => {
    const folder = tempDir("grants");
    for (const name of ["file", "doomed"]) writeFileSync(join(folder, name), "as it was");
    const link = await Link.open(relay.url, await mint(relay, { allow }));
    for (const [needed, group] of Object.entries(operations(folder))) {
      const [allowed, earlier] = [needed === "any" || allow.includes(needed), snapshot(folder)];
      for (const [op, fields] of Object.entries(group)) {
        const id = link.start({ op, ...fields }, "new");
        if (op === "watch") link.cancel(id);
        const { type, json } = await link.reply(id);
        assert.equal(type === ERROR && json.code === "EACCES", !allowed, `${op}: ${JSON.stringify(json)}`);
        if (!allowed && needed !== "none") assert.match(json.message, new RegExp(`grant \`${needed}\``));
      }
      if (allowed && ["write", "exec"].includes(needed)) assert.notDeepEqual(snapshot(folder), earlier);
      else assert.deepEqual(snapshot(folder), earlier);
    }
    await link.close();
  });
}

test("without exec, nobody can take bytes out of the daemon's own input", async (t) => {
  const ownSshd = await startSshd();
  const overSsh = await relayFor(t, { sshd: ownSshd });
  t.after(() => ownSshd.stop());
  const open = async (allow) =>
    Link.open(overSsh.url, await mint(overSsh, { target: "ssh", allow }), { target: "ssh" });
  const call = async (link, request) => (await link.reply(link.start(request))).json;
  const read = async (link, path) => {
    const { handle } = await call(link, { op: "open", path, mode: "read" });
    return (await call(link, { op: "pread", handle, length: 1 })).code;
  };
  const link = await open(["read", "write"]);
  link.start({ op: "open", path: "/dev/stdin", mode: "read" });
  assert.match((await call(link, { op: "pread", handle: 1, length: 1 })).code, /EBADF|EACCES/);
  for (const path of ["/dev/stdin", "/dev/zero"]) assert.equal(await read(link, path), "EACCES", path);
  assert.deepEqual([await read(link, "/proc/self/status"), await read(link, "/")], [undefined, "EISDIR"]);
  assert.equal(await read(await open(["read", "exec"]), "/dev/zero"), undefined);
});

test("host keys need the grant trust and no session", async () => {
  async function ask(action, allow) {
    const socket = await dial(relay.url);
    const token = await mint(relay, { target: "ssh", allow });
    socket.send(JSON.stringify({ hostKey: { version: 1, token, target: "ssh", action } }));
    return socket.next("hostKeys", "closed");
  }
  const session = async () => (await refusal(relay.url, await mint(relay, { target: "ssh" }), { target: "ssh" })).code;

  const { lines, fingerprints } = (await ask("scan", ["trust"])).hostKeys;
  assert.deepEqual(fingerprints, [sshd.fingerprint]);
  for (const action of ["scan", { accept: lines }, "forget"]) {
    assert.equal((await ask(action, ["read", "write", "exec"])).closed.code, "forbidden");
  }
  assert.equal((await ask({ accept: ["* ssh-ed25519 AAAA"] }, ["trust"])).closed.code, "host_key_invalid");
  assert.deepEqual([await session(), sshd.logins()], ["host_key_unknown", 0]);
  await ask({ accept: lines }, ["trust"]);
  assert.equal(await session(), "accepted");
  await ask("forget", ["trust"]);
  assert.equal(await session(), "host_key_unknown");
});

test("a host tool needs its grant and a daemon that has tools, and never comes with an argv", async (t) => {
  const cwd = tempDir("tools");
  const tool = { name: "listJobs", args: { prefix: "" } };
  const codeOf = async (server, allow, fields) => {
    const link = await Link.open(server.url, await mint(server, { allow }));
    const { json } = await link.reply(link.start({ op: "process", cwd, ...fields }));
    await link.close();
    return json.code ?? json.exitCode;
  };
  const withoutTools = await relayFor(t, { env: { PI_ENV_FEATURES: "credit" } });
  assert.equal(await codeOf(relay, ["exec"], { tool }), 0);
  assert.equal(await codeOf(relay, ["read", "write"], { tool }), "EACCES");
  assert.equal(await codeOf(relay, ["exec"], { tool, argv: ["touch", "ran"] }), "EINVAL");
  assert.equal(await codeOf(relay, ["exec"], { tool: { name: "touch", args: {} } }), "EINVAL");
  assert.equal(await codeOf(withoutTools, ["exec"], { tool }), "not_supported");
  assert.deepEqual(readdirSync(cwd), []);
});
