// Files that are large, blocked, many or too big to ask for.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import { describe, test } from "node:test";
import { ERROR, Link } from "../relay/link.mjs";
import { context, getOrThrow, waitFor } from "../support/index.mjs";
import { abortable, backAt, DAEMONS, holdings, KIB, MIB, sh, startCommand, times, useChain } from "./host.mjs";

for (const [daemon, features] of Object.entries(DAEMONS)) {
  describe(`files on ${daemon}`, () => {
    const host = useChain({ features });

    test("random bytes of every size come back the same, on one session", async () => {
      const { env, connection, at } = host;
      await connection.info();
      const ticket = connection.ticket();
      for (const size of [33 * MIB, 16 * MIB + 1, MIB + 1, 128 * KIB + 1, 0]) {
        const bytes = randomBytes(size);
        getOrThrow(await env.writeFile("f", bytes, context));
        assert.ok(bytes.equals(fs.readFileSync(at("f"))), `${size} bytes written`);
        assert.ok(bytes.equals(getOrThrow(await env.readBinaryFile("f", context))), `${size} bytes read`);
      }
      assert.deepEqual([connection.ticket(), connection.stats().reconnects], [ticket, 0]);
    });

    test("text with a BOM, mixed line ends and no final newline is written back the same", async () => {
      const { env, at } = host;
      fs.writeFileSync(at("f"), "\ufeffone\r\ntwo\nthree\rfour €");
      getOrThrow(await env.writeFile("copy", getOrThrow(await env.readTextFile("f", context)), context));
      assert.deepEqual(fs.readFileSync(at("copy")), fs.readFileSync(at("f")));
    });

    test("100 reads blocked on a FIFO hold up nothing, can be aborted, and leave no handle", async () => {
      const { env, connection, at } = host;
      await sh(env, "mkfifo fifo");
      const { pid } = await connection.info();
      const level = holdings(pid);
      const others = async () => {
        const bytes = randomBytes(MIB);
        getOrThrow(await env.writeFile("f", bytes, context));
        assert.ok(bytes.equals(getOrThrow(await env.readBinaryFile("f", context))));
        assert.equal(await sh(env, "echo answers"), "answers\n");
      };
      const read = () => {
        const { abort, context } = abortable();
        return { abort, result: env.readTextFile("fifo", context) };
      };
      const abortAll = async (reads) => {
        for (const { abort } of reads) abort();
        for (const { result } of reads) assert.equal((await result).error.code, "aborted");
      };

      // Without a writer they wait in `open`, and with a silent one in `read`.
      const reads = times(150, read);
      await others();
      await abortAll(reads.splice(100));
      const writer = fs.openSync(at("fifo"), "r+");
      await waitFor(() => holdings(pid).descriptors >= 100);
      await others();
      await abortAll(reads.splice(50));
      await others();
      fs.closeSync(writer);
      for (const { result } of reads) assert.equal(getOrThrow(await result), "");
      await backAt(level, pid);
    });

    test("a FIFO is read to its end, in order", async () => {
      await sh(host.env, "mkfifo fifo");
      const [text] = await Promise.all([host.env.readTextFile("fifo", context), sh(host.env, "seq 100000 > fifo")]);
      assert.ok(getOrThrow(text) === times(1e5, (index) => `${index + 1}\n`).join(""));
    });

    test("a file of 2 GiB is refused whole, and can be read in parts", async () => {
      const { env } = host;
      await sh(env, "truncate -s 2G f; printf end >> f");
      const { error } = await env.readBinaryFile("f", context);
      assert.deepEqual([error.code, error.cause.code], ["unknown", "too_large"]);
      const reader = getOrThrow(await env.openBinaryReader("f", {}, context));
      assert.equal(Buffer.from(getOrThrow(await reader.read(2 ** 31, 2 ** 53 - 1, context))).toString(), "end");
      await reader.close(context);
    });
  });
}

describe("requests and replies of any size", () => {
  const host = useChain();

  test("a folder whose listing exceeds a frame is paged, and a tree's is cut short", async () => {
    const { env, at } = host;
    // Each of these characters takes six bytes of JSON, and comes twice in an entry.
    const names = times(6000, (index) => `${"\x01".repeat(250)}${index}`).sort();
    for (const name of names) fs.writeFileSync(at(name), "");
    const namesOf = (entries) => entries.map(({ name }) => name);
    assert.deepEqual(namesOf(getOrThrow(await env.listDir(".", context))), names);

    const reader = getOrThrow(await env.openDirReader(".", context));
    const { entries, done } = getOrThrow(await reader.next(2 ** 53 - 1, context));
    assert.deepEqual([namesOf(entries).sort(), done], [names, true]);
    await reader.close(context);

    // Fifteen folders deep, each path takes 4,000 bytes.
    const deep = times(15, () => "d".repeat(248)).join("/");
    const tree = await host.chain.newEnv();
    await sh(tree, `mkdir -p ${deep} && mv ${env.cwd} ${deep}/x`);
    const listing = getOrThrow(await tree.listFiles(".", { maxBytes: 2 ** 40 }, context));
    assert.ok(listing.truncated && listing.entries.length > 4000, `${listing.entries.length} entries`);
    await sh(tree, `mv ${deep}/x ${env.cwd}`);
  });

  test("a 17 MiB command, argument, variable or path fails alone", async () => {
    const { env, connection } = host;
    const bystander = startCommand(env, "echo ready; until [ -e done ]; do sleep .1; done");
    await bystander.sees(/ready/);
    const ticket = connection.ticket();
    // The second is short enough as text, and too long only as JSON. The third fits, and the system refuses it.
    for (const huge of ["x".repeat(17 * MIB), "\x01".repeat(3 * MIB), "x".repeat(MIB - 1000)]) {
      for (const [command, options] of [
        [huge],
        [["echo", huge]],
        ["true", { env: { A: huge } }],
        ["true", { cwd: huge }],
      ]) {
        assert.equal((await env.exec(command, options, context)).error?.code, "spawn_error");
      }
      assert.equal((await env.readTextFile(huge, context)).error?.code, "unknown");
      assert.equal((await env.renameFile(".", huge, context)).error?.code, "unknown");
    }
    await sh(env, "touch done");
    assert.deepEqual([getOrThrow(await bystander.result), connection.ticket()], [{ exitCode: 0 }, ticket]);
  });

  test("bad numbers and wrongly typed fields are that request's EINVAL", async () => {
    const { env, chain, at } = host;
    fs.writeFileSync(at("f"), "kept");
    for (const size of [-1, 0.5, 2 ** 53, 1e300, Number.NaN, "1", undefined]) {
      const { error } = await env.truncateFile("f", size, context);
      assert.deepEqual([error.code, error.cause.code], ["invalid", "EINVAL"]);
    }

    // The package refuses these itself, so they go through relay and daemon on a bare link.
    const link = await Link.open(chain.url, chain.token, { target: "ssh" });
    const { handle } = (await link.call({ op: "open", path: at("f") })).json;
    const requests = (bad) => [
      { op: "truncate", path: at("f"), size: bad },
      { op: "pread", handle, length: bad },
      { op: "fstat", handle: bad },
      { op: "scanLines", handle, startLine: bad },
      { op: "pty", cwd: "/", cols: bad, rows: 24 },
      { op: "ptyWrite", target: bad },
      { op: "lstat", path: [bad] },
      { op: "process", cwd: "/", argv: ["true", [bad]] },
    ];
    for (const request of [-1, 0.5, 2 ** 64, 1e300, "1", null, {}].flatMap(requests)) {
      const { type, json } = await link.call(request);
      assert.deepEqual([type, json.code], [ERROR, "EINVAL"], JSON.stringify(request));
    }
    assert.equal(`${(await link.call({ op: "pread", handle, offset: 0, length: 2 ** 53 })).payload}`, "kept");
    await link.close();
  });
});
