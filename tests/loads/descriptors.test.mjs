// Thousands of calls at once, on a host that gives the daemon the usual 1,024 descriptors and no more.
import assert from "node:assert/strict";
import fs from "node:fs";
import { describe, test } from "node:test";
import { context, getOrThrow, which } from "../support/index.mjs";
import { abortable, DAEMONS, sh, times, useChain } from "./host.mjs";

for (const [daemon, features] of Object.entries(DAEMONS)) {
  describe(`1,024 descriptors for ${daemon}`, () => {
    const host = useChain({ features, sshd: { shell: `${which("prlimit")} --nofile=1024:1024 /bin/sh` } });
    const all = async (calls) => (await Promise.all(calls)).map(getOrThrow);

    test("5,000 reads and 2,000 listings at once all succeed, and so does a command beside them", async () => {
      const { env, at } = host;
      fs.mkdirSync(at("d"));
      const names = times(5000, String);
      for (const name of names) fs.writeFileSync(at(name), name);
      const reads = all(names.map((name) => env.readTextFile(name, context)));
      const listings = all(times(2000, () => env.listDir("d", context)));
      assert.equal(await sh(env, "ulimit -Hn"), "1024\n");
      assert.deepEqual(await reads, names);
      assert.deepEqual((await listings).flat(), []);
    });

    test("2,000 saves at once all succeed", async () => {
      const names = times(2000, String);
      await all(names.map((name) => host.env.saveFile(name, name, {}, context)));
      assert.deepEqual(
        names.map((name) => fs.readFileSync(host.at(name), "utf8")),
        names,
      );
    });

    test("reads make do with the few descriptors that open readers leave", async () => {
      const { env, at } = host;
      fs.writeFileSync(at("f"), "text");
      const readers = await all(times(950, () => env.openBinaryReader("f", {}, context)));
      assert.deepEqual(new Set(await all(times(2000, () => env.readTextFile("f", context)))), new Set(["text"]));
      await Promise.all(readers.map((reader) => reader.close(context)));
    });

    test("more reads than the queue lets through can be blocked on a FIFO, and others still pass", async () => {
      const { env, at } = host;
      await sh(env, "mkfifo fifo; printf text > f");
      const { abort, context: abortableContext } = abortable();
      const blocked = times(600, () => env.readTextFile("fifo", abortableContext));
      assert.equal(getOrThrow(await env.readTextFile("f", context)), "text");
      abort();
      for (const { error } of await Promise.all(blocked)) assert.equal(error.code, "aborted");
      fs.closeSync(fs.openSync(at("fifo"), "r+"));
    });
  });
}
