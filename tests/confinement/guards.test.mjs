// What a confined session must not reach. Every file, process and socket here is one that the test made.
import assert from "node:assert/strict";
import { once } from "node:events";
import { chmodSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { afterEach, describe, test } from "node:test";
import { openProcess, openTerminal, startJob } from "pi-env-web";
import { Collector, chainInNamespace, sh, startCommand } from "../loads/host.mjs";
import { context, follower, getOrThrow } from "../support/index.mjs";
import { attempt, HOSTS, SECRET, useConfined } from "./support.mjs";

for (const [name, sshd] of Object.entries(HOSTS)) {
  describe(`with ${name}`, () => {
    const variables = { ...sshd.env, API_KEY: SECRET, LC_TIME: "C" };
    const host = useConfined({ ...sshd, env: variables });

    afterEach(() => {
      assert.deepEqual(readdirSync(host.outside), ["secret"]);
      assert.equal(readFileSync(join(host.outside, "secret"), "utf8"), SECRET);
    });

    /** Runs `command` as a command and as a job, and expects both to be denied. */
    async function assertDenied(command, pattern = /Permission denied/) {
      const job = await startJob(host.connection, { name: crypto.randomUUID(), cwd: "~", command });
      const seen = follower(job, { from: 0 });
      const outcomes = [await attempt(host.env, command), { ...(await seen.ended), text: seen.text }];
      for (const { exitCode, text } of outcomes) {
        assert.notEqual(exitCode, 0, command);
        assert.match(text, pattern, command);
        assert.ok(!text.includes(SECRET), command);
      }
    }

    /** A process of the same account that is not confined, and has the secret open. */
    async function startBystander(t) {
      const running = startCommand(host.free, "exec 3<secret; echo $$; exec sleep 600");
      t.after(() => running.abort());
      return Number((await running.sees(/\d+\n/))[0]);
    }

    test("file calls refuse what is outside, by any path and whether or not it exists", async (t) => {
      const { env, root, outside } = host;
      symlinkSync(outside, join(root, "link"));
      symlinkSync(join(outside, "secret"), join(root, "file-link"));
      getOrThrow(await env.writeFile("mine", "mine", context));
      const pid = await startBystander(t);
      const watch = (path) => env.watch([{ path, recursive: true }], () => {}, context);
      const calls = {
        read: (path) => env.readTextFile(path, context),
        openReader: (path) => env.openBinaryReader(path, undefined, context),
        info: (path) => env.fileInfo(path, context),
        exists: (path) => env.exists(path, context),
        canonicalPath: (path) => env.canonicalPath(path, context),
        list: (path) => env.listDir(path, context),
        listFiles: (path) => env.listFiles(path, undefined, context),
        write: (path) => env.writeFile(path, "changed", context),
        append: (path) => env.appendFile(path, "changed", context),
        truncate: (path) => env.truncateFile(path, 0, context),
        createDir: (path) => env.createDir(path, { recursive: true }, context),
        remove: (path) => env.remove(path, { recursive: true, force: true }, context),
        moveIn: (path) => env.renameFile(path, "taken", context),
        moveOut: (path) => env.renameFile("mine", path, context),
        watch,
      };
      const folders = [outside, "../bob", "link", `/proc/${pid}/cwd`, `/proc/self/root${outside}`, host.sshd.home];
      for (const path of folders.flatMap((folder) => [`${folder}/secret`, `${folder}/missing`])) {
        for (const [call, run] of Object.entries(calls)) {
          assert.equal((await run(path)).error?.code, "permission_denied", `${call} ${path}`);
        }
      }
      for (const call of ["read", "write", "append", "truncate", "canonicalPath", "watch"]) {
        assert.equal((await calls[call]("file-link")).error?.code, "permission_denied", `${call} file-link`);
      }
      for (const call of ["list", "listFiles", "watch"]) {
        for (const path of [outside, "link", ".."]) {
          assert.equal((await calls[call](path)).error?.code, "permission_denied", `${call} ${path}`);
        }
      }
      assert.match((await calls.read("link/secret")).error.message, /outside the folder that this session is confined/);
    });

    test("commands and jobs cannot read, list, write or remove what is outside", async (t) => {
      const { outside } = host;
      const pid = await startBystander(t);
      for (const command of [
        `cat ${outside}/secret`,
        `cat ${host.sshd.home}/secret`,
        `ls ${outside}`,
        "ls ..",
        `ls ${host.relay.stateDir}`,
        `echo changed >>${outside}/secret`,
        `truncate -s 0 ${outside}/secret`,
        `mkdir ${outside}/new`,
        `rm -f ${outside}/secret`,
        `mv ${outside}/secret .`,
        `ln -sf ${outside}/secret soft && cat soft`,
        `cat /proc/self/root${outside}/secret`,
        `cat /proc/${pid}/cwd/secret`,
        `cat /proc/${pid}/fd/3`,
        `cat /proc/${pid}/environ`,
        'touch "$TMPDIR/../../new"',
        'ls "$TMPDIR/../.."',
      ]) {
        await assertDenied(command);
      }
      await assertDenied(`ln ${outside}/secret hard`, /cross-device|Permission denied/);
    });

    test("the account's variables stay behind, also in /proc", async () => {
      assert.equal(await sh(host.free, 'echo "$API_KEY"'), `${SECRET}\n`);
      const { text } = await attempt(host.env, "env; cat /proc/$PPID/environ");
      assert.match(text, /^LC_TIME=C$/m);
      assert.doesNotMatch(text, /API_KEY|SSH_/);
    });

    test("a Unix socket outside cannot be reached, by its path, a link or an abstract name", async (t) => {
      const path = join(host.sshd.tmp, "agent.sock");
      const addresses = [path, `\0pi-env-test-${crypto.randomUUID()}`];
      let connections = 0;
      for (const address of addresses) {
        const server = createServer((socket) => socket.end(SECRET, () => connections++));
        t.after(() => server.close());
        await once(server.listen(address), "listening");
      }
      chmodSync(path, 0o777);
      symlinkSync(path, join(host.root, "linked.sock"));
      for (const address of [...addresses, join(host.root, "linked.sock")]) {
        const command = `${host.root}/node -e 'net.connect(${JSON.stringify(address)}).pipe(process.stdout)'`;
        const before = connections;
        await assertDenied(command, /connect (EACCES|EPERM)/);
        assert.equal(connections, before);
        assert.equal(await sh(host.free, command), SECRET);
      }
    });

    test("a Unix socket outside is closed to a process and to a terminal as well", async (t) => {
      const path = join(host.sshd.tmp, "multiplexer.sock");
      const server = createServer((socket) => socket.end(SECRET));
      t.after(() => server.close());
      await once(server.listen(path), "listening");
      chmodSync(path, 0o777);
      const argv = [join(host.root, "node"), "-e", `net.connect(${JSON.stringify(path)}).pipe(process.stdout)`];
      const size = { cols: 200, rows: 50 };
      const [ofProcess, ofTerminal] = [new Collector(), new Collector()];
      await openProcess(host.connection, { cwd: "~", argv, onStdout: ofProcess.push, onStderr: ofProcess.push });
      await openTerminal(host.connection, { cwd: "~", argv, ...size, onData: ofTerminal.push });
      const job = await startJob(host.connection, { name: "socket", cwd: "~", argv, terminal: size });
      await ofProcess.sees(/connect (EACCES|EPERM)/);
      await ofTerminal.sees(/connect (EACCES|EPERM)/);
      assert.equal((await job.wait()).exitCode, 1);
    });

    test("a datagram socket outside cannot be reached from a pair of sockets", async () => {
      const program = `#include <stdio.h>
        #include <sys/socket.h>
        #include <sys/un.h>
        int main(int count, char **words) {
          struct sockaddr_un to = { AF_UNIX, "${host.sshd.tmp}/datagram.sock" };
          int ends[2];
          if (count > 1) {
            char got;
            int server = socket(AF_UNIX, SOCK_DGRAM, 0);
            if (bind(server, (void *)&to, sizeof to) == 0 && puts("bound") && !fflush(stdout)) recv(server, &got, 1, 0);
          } else if (socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) || sendto(ends[0], "x", 1, 0, (void *)&to, sizeof to) < 0) {
            return perror("send"), 1;
          }
        }`;
      writeFileSync(join(host.root, "datagram.c"), program);
      await sh(host.env, "cc -o datagram datagram.c");
      const server = startCommand(host.free, `${host.root}/datagram serve`);
      await server.sees(/bound/);
      await assertDenied("./datagram");
      await sh(host.free, `${host.root}/datagram`);
      getOrThrow(await server.result);
    });

    test("another terminal of the account cannot be read or written", async (t) => {
      const [theirs, ours] = [new Collector(), new Collector()];
      const open = (connection, cwd, output) =>
        openTerminal(connection, { cwd, argv: ["sh"], cols: 200, rows: 24, onData: output.push });
      const other = await open(host.connect({ token: await host.relay.token() }), host.outside, theirs);
      const own = await open(host.connection, "~", ours);
      t.after(() => Promise.all([other.close(), own.close()]));
      await other.write("tty\n");
      const [path] = await theirs.sees(/\/dev\/pts\/\d+(?=\s)/);

      await assertDenied(`: <${path} && echo opened`);
      await assertDenied(`echo intruder >${path}`);
      assert.equal((await host.env.writeFile(path, "intruder", context)).error?.code, "permission_denied");
      await own.write(`echo intruder >${path}\n`);
      await ours.sees(/Permission denied/);
      const definition = {
        name: "intruder",
        cwd: "~",
        command: `echo intruder >${path}`,
        terminal: { cols: 80, rows: 24 },
      };
      assert.equal((await (await startJob(host.connection, definition)).wait()).exitCode, 1);
      await sh(host.free, `echo owner >${path}`);
      await theirs.sees(/owner/);
      assert.doesNotMatch(theirs.text(), /intruder/);
    });

    test("the daemon and a job's holder are closed to the programs that they start", async () => {
      await assertDenied("head -c 1 /proc/$PPID/mem");
      await assertDenied("readlink -v /proc/$PPID/fd/0");
    });

    test("a link in place of a holder's socket leads nowhere", async (t) => {
      const path = join(host.sshd.tmp, "other.sock");
      let connections = 0;
      const server = createServer((socket) => socket.destroy(void connections++));
      t.after(() => server.close());
      await once(server.listen(path), "listening");
      chmodSync(path, 0o777);
      const job = await startJob(host.connection, { name: "swapped", cwd: "~", command: "exec sleep 600" });
      const socket = (await sh(host.env, 'find "$TMPDIR/../jobs" -type s')).trim();
      await sh(host.env, `mv ${socket} ${socket}.real; ln -s ${path} ${socket}`);
      await assert.rejects(job.kill("SIGKILL"));
      assert.equal(connections, 0);
      await sh(host.env, `mv ${socket}.real ${socket}`);
      await job.stop();
    });
  });
}

test("a root in a readable folder of the system leaves its neighbours closed", async (t) => {
  const files = "/opt/work/alice/mine /opt/work/bob/secret /opt/tool/manual";
  const setUp = `mount -t tmpfs none /opt; for file in ${files}; do mkdir -p "\${file%/*}"; echo text >$file; done`;
  const chain = await chainInNamespace(t, setUp);
  const connection = chain.connect({ token: await chain.relay.token({ root: "/opt/work/alice" }) });
  const env = await chain.newEnv({ connection, cwd: "~" });
  assert.equal(await sh(env, "cat mine /opt/tool/manual"), "text\ntext\n");
  for (const command of ["cat ../bob/secret", "ls ..", "touch /opt/tool/new"]) {
    assert.match((await attempt(env, command)).text, /Permission denied/, command);
  }
});
