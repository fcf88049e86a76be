// `saveFile`: its conditions, what it keeps, and what is left when it is cut short.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import { beforeEach, describe, test } from "node:test";
import { isConnectionLost } from "pi-env-web";
import { context, getOrThrow, waitFor } from "../support/index.mjs";
import { abortable, DAEMONS, MIB, sh, times, useChain } from "./host.mjs";

const OLD = "old text";

async function infoOf(env, path) {
  const reader = getOrThrow(await env.openBinaryReader(path, {}, context));
  const info = getOrThrow(await reader.info(context));
  await reader.close(context);
  return info;
}

for (const [daemon, features] of Object.entries(DAEMONS)) {
  describe(`saving on ${daemon}`, () => {
    const host = useChain({ features, sshd: { unprivileged: true } });
    const save = async (path, content, ifUnchanged) =>
      getOrThrow(await host.env.saveFile(path, content, { ifUnchanged }, context));
    const text = (name) => fs.readFileSync(host.at(name), "utf8");

    test("null saves only where nothing is, and makes the folders", async () => {
      const first = await save("new/f", "one", null);
      assert.deepEqual(first, {
        saved: true,
        info: await infoOf(host.env, "new/f"),
        ...(!features && { atomic: false }),
      });
      assert.deepEqual(await save("new/f", "two", null), { saved: false, info: first.info });
      assert.equal(text("new/f"), "one");
    });

    test("a version from a reader or from the last save holds until the file changes or goes", async () => {
      await sh(host.env, "printf one > f; touch -d '2001-02-03 04:05:06.123456789' f");
      const read = await infoOf(host.env, "f");
      const second = await save("f", "two", read);
      assert.equal(second.saved, true);
      assert.deepEqual(await save("f", randomBytes(MIB), read), { saved: false, info: second.info });
      const third = await save("f", "three", second.info);
      assert.deepEqual([third.saved, text("f")], [true, "three"]);

      await sh(host.env, "rm f");
      assert.deepEqual(await save("f", "four", third.info), { saved: false });
      assert.deepEqual(fs.readdirSync(host.env.cwd), []);
    });

    test("it keeps the mode and every symlink, and judges the file behind them", async () => {
      await sh(
        host.env,
        "mkdir d; echo old > d/f; chmod 751 d/f; ln -s f d/near; ln -s d/near far; ln -s d/new dangling",
      );
      const { saved, info } = await save("far", "new", await infoOf(host.env, "far"));
      assert.deepEqual([saved, info.path, info.kind, info.size], [true, host.at("far"), "file", 3]);
      assert.equal((await save("dangling", "made", null)).saved, true);
      assert.deepEqual([text("d/f"), fs.statSync(host.at("d/f")).mode & 0o777, text("d/new")], ["new", 0o751, "made"]);
      for (const link of ["far", "d/near", "dangling"]) assert.ok(fs.lstatSync(host.at(link)).isSymbolicLink());
    });

    test("it fails where writeFile does, with the same code", async () => {
      const { env } = host;
      await sh(env, "echo old > locked; chmod 444 locked; mkdir folder; mkdir -m 555 shut; ln -s loop loop");
      for (const path of ["locked", "folder", "shut/f", "loop", "locked/a/f", "n".repeat(256), "nul\0"]) {
        const { error } = await env.writeFile(path, "new", context);
        assert.equal((await env.saveFile(path, "new", {}, context)).error?.code, error.code, path);
      }
      assert.equal(await sh(env, "ls -A; cat locked"), "folder\nlocked\nloop\nshut\nold\n");
    });

    test("progress rises to the size, also for the longest name, and its callback may throw", async () => {
      const [name, bytes, progress] = ["n".repeat(255), randomBytes(3 * MIB), []];
      const onProgress = (sent) => assert.fail(progress.push(sent));
      assert.equal(getOrThrow(await host.env.saveFile(name, bytes, { onProgress }, context)).saved, true);
      assert.ok(progress.length > 1 && progress.every((sent, index) => sent > (progress[index - 1] ?? 0)));
      assert.equal(progress.at(-1), bytes.length);
      assert.ok(bytes.equals(fs.readFileSync(host.at(name))));
    });

    test("every hard link shows the new text, and the result says that it was written in place", async () => {
      await sh(host.env, "printf 'old and longer' > f; ln f other");
      const { info, atomic } = await save("f", "new");
      assert.deepEqual([text("f"), text("other"), atomic, info], ["new", "new", false, await infoOf(host.env, "f")]);
    });
  });
}

for (const how of ["by a rename", "in place"])
  describe(`a save ${how} is whole or not at all`, () => {
    const host = useChain({ features: "save,order" });
    // A second hard link rules the rename out.
    beforeEach(async () => {
      fs.writeFileSync(host.at("f"), OLD);
      if (how === "in place") fs.linkSync(host.at("f"), `${await host.chain.folder()}/link`);
    });
    const large = randomBytes(20 * MIB);

    /** Saves 20 MiB over a file, and calls `interrupt` once the host has the first piece. */
    function saveInterrupted(env, interrupt, { ifUnchanged, given = context } = {}) {
      let interrupted = false;
      const onProgress = () => {
        if (!interrupted) interrupt();
        interrupted = true;
      };
      return env.saveFile("f", large, { ifUnchanged, onProgress }, given);
    }
    const folder = () =>
      fs.readdirSync(host.env.cwd).map((name) => [name, fs.readFileSync(host.at(name), "latin1").slice(0, 20)]);

    test("an abort leaves the old file and no other", async () => {
      const { abort, context } = abortable();
      assert.equal((await saveInterrupted(host.env, abort, { given: context })).error?.code, "aborted");
      await waitFor(() => fs.readdirSync(host.env.cwd).length === 1);
      assert.deepEqual(folder(), [["f", OLD]]);
    });

    test("a change during the upload wins", async () => {
      const ifUnchanged = await infoOf(host.env, "f");
      const result = await saveInterrupted(host.env, () => fs.writeFileSync(host.at("f"), "theirs"), { ifUnchanged });
      assert.deepEqual(getOrThrow(result), { saved: false, info: await infoOf(host.env, "f") });
      assert.deepEqual(folder(), [["f", "theirs"]]);
    });

    test("of saves that race from one version, exactly one wins", async () => {
      let { info } = getOrThrow(await host.env.saveFile("f", "-", {}, context));
      for (let round = 0; round < 10; round++) {
        const saves = times(8, (index) => host.env.saveFile("f", `${index}`, { ifUnchanged: info }, context));
        const results = (await Promise.all(saves)).map(getOrThrow);
        const winners = results.flatMap(({ saved }, index) => (saved ? [["f", `${index}`]] : []));
        assert.deepEqual(folder(), winners);
        ({ info } = results.find(({ saved }) => saved));
      }
    });

    const endings = {
      "the connection is closed": (connection) => connection.close(),
      "the daemon gets SIGHUP": (_, pid) => process.kill(pid, "SIGHUP"),
      "the daemon is killed": (_, pid) => process.kill(pid, "SIGKILL"),
    };
    for (const [name, end] of Object.entries(endings)) {
      test(`when ${name}, the old file stays alone and no success is claimed`, async () => {
        const connection = host.chain.connect();
        const { pid } = await connection.info();
        const env = await host.chain.newEnv({ connection, cwd: host.env.cwd });
        const { error } = await saveInterrupted(env, () => end(connection, pid));
        assert.ok(isConnectionLost(error), error);
        await waitFor(() => fs.readdirSync(host.env.cwd).length === 1);
        assert.deepEqual(folder(), [["f", OLD]]);
      });
    }
  });
