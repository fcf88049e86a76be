// What must keep working in a confined session.
import assert from "node:assert/strict";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { exposePort, getJob, listJobs, openTerminal, startJob } from "pi-env-web";
import { Collector, sh } from "../loads/host.mjs";
import { GRANTS, startApp, startPreviews, Visitor } from "../previews/support.mjs";
import runSuite from "../runtimes/suite/index.mjs";
import { context, follower, getOrThrow, tempDir, waitFor } from "../support/index.mjs";
import { HOSTS, startConfined, useConfined } from "./support.mjs";

for (const [name, sshd] of Object.entries(HOSTS)) {
  describe(`with ${name}`, () => {
    const host = useConfined(sshd);

    for (const group of ["conformance", "jobs"]) {
      test(`the suite's ${group} cases pass`, async () => {
        const setup = { url: host.url, token: host.token, target: "ssh", folder: host.root };
        const outcomes = await runSuite({ group, setup });
        assert.ok(outcomes.length > 0);
        assert.deepEqual(
          outcomes.filter(({ error }) => error),
          [],
        );
      });
    }

    test("the root is the home, and temporary files go to a private folder", async () => {
      const { home, tmpdir } = await host.connection.info();
      assert.equal(home, host.root);
      assert.match(tmpdir, /\/\.pi\/mobile\/tools\/web\/roots\/[0-9a-f]{20}\/tmp$/);
      assert.equal(await sh(host.env, 'f=$(mktemp); echo kept >"$f"; mv "$f" ~/moved; cat ~/moved'), "kept\n");
      const folder = getOrThrow(await host.env.createTempDir("a-", context));
      getOrThrow(await host.env.renameFile("moved", join(folder, "moved"), context));
      assert.equal(readFileSync(join(folder, "moved"), "utf8"), "kept\n");
    });

    test("git, Node and a C compiler work", async () => {
      const git = `git config --global user.name A; git config --global user.email a@example.com
        git init -q one; echo 1 >one/a; git -C one add a; git -C one commit -qm first
        git clone -q one two; git -C two log --format=%s`;
      assert.equal(await sh(host.env, `set -e; ${git}`), "first\n");
      const script = `console.log(String(child_process.execSync("echo from a child")).trim(), os.cpus().length > 0)`;
      assert.equal(await sh(host.env, `./node -e '${script}'`), "from a child true\n");
      writeFileSync(join(host.root, "a.c"), '#include <stdio.h>\nint main(void) { return puts("compiled") < 0; }\n');
      assert.equal(await sh(host.env, "cc a.c && ./a.out"), "compiled\n");
    });

    test("a terminal works, under each of its names, alone and as a job", async () => {
      const size = { cols: 91, rows: 23 };
      const typed = 'stty size >/dev/tty; echo $((1+1))a >/dev/stderr; echo $((2+2))b >"$(tty)"\n';
      const output = new Collector();
      const terminal = await openTerminal(host.connection, { cwd: "~", ...size, onData: output.push });
      await terminal.write(typed);
      await output.sees(/23 91\s+2a\s+4b/);
      await terminal.close();

      const job = await startJob(host.connection, { name: "shell", cwd: "~", terminal: size });
      const seen = follower(job, { from: 0 });
      await job.write(`${typed.trim()}; exit\n`);
      assert.equal((await seen.ended).exitCode, 0);
      assert.match(seen.text, /23 91\s+2a\s+4b/);
    });

    test("a job outlives the relay, and only sessions with its root find it", async () => {
      await startJob(host.connection, { name: "lasting", cwd: "~", command: 'read line; echo "got $line"; sleep 600' });
      await host.relay.restart();
      const job = await getJob(host.connect(), "lasting");
      const seen = follower(job, { from: 0 });
      await job.write("input\n");
      await waitFor(() => seen.text === "got input\n");
      for (const root of [host.outside, undefined]) {
        assert.deepEqual(await listJobs(host.connect({ token: await host.relay.token({ root }) })), []);
      }
      await job.stop();
      assert.equal((await seen.ended).exitCode, 143);
    });
  });
}

test("a program on PATH outside the root does not hide the system's program of that name", async (t) => {
  const bin = tempDir("bin");
  writeFileSync(join(bin, "git"), "#!/bin/sh\necho the account has its own\n", { mode: 0o755 });
  const chain = await startConfined({ env: { PATH: `${bin}:/usr/bin:/bin` }, shell: "/bin/sh" });
  t.after(() => chain.stop());
  assert.match(await sh(chain.free, "git --version"), /has its own/);
  assert.match(await sh(chain.env, "git --version"), /^git version/);
});

test("a preview works, and the daemon that carries it is confined too", async (t) => {
  const chain = await startPreviews();
  t.after(() => chain.stop());
  const [root, app] = [await chain.folder(), await startApp(t)];
  const connection = chain.connect({ token: await chain.relay.token({ allow: GRANTS, root }) });
  const visitor = await Visitor.open((await exposePort(connection, { port: app.port })).url);
  assert.equal((await visitor.fetch()).text, "hello");

  await connection.close();
  rmSync(root, { recursive: true });
  await chain.relay.restart();
  assert.equal((await visitor.fetch()).problem, "host_down");
  assert.equal((await (await chain.visit(app.port)).fetch()).text, "hello");
});
