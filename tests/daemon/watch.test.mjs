// Watching, by the system's notices and by polling.
import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { waitFor } from "../support/wait.mjs";
import { inNamespace, startDaemon, withoutPrivileges } from "./wire.mjs";

/** Watches `targets`, whose paths are relative to the daemon's folder. */
async function watch(daemon, targets, more) {
  const at = (name) => join(daemon.dir, name);
  const call = daemon.start({
    op: "watch",
    targets: targets.map((target) => ({ ...target, path: at(target.path) })),
    pollIntervalMs: 20,
    ...more,
  });
  await waitFor(() => call.events.some(({ kind }) => kind === "ready"));
  const reported = (since = 0) => call.events.slice(since).flatMap(({ paths }) => paths ?? []);
  /** Runs `change` and waits for a report of each of `names`. */
  const expect = async (names, change) => {
    const since = call.events.length;
    change();
    await waitFor(
      () => names.every((name) => reported(since).includes(at(name))),
      () => `${names} among ${reported(since)}`,
    );
  };
  return { call, expect, reported };
}

function setUp(t, options) {
  const daemon = startDaemon(t, options);
  const at = (name) => join(daemon.dir, name);
  const write = (name, content = "") => {
    fs.mkdirSync(join(at(name), ".."), { recursive: true });
    fs.writeFileSync(at(name), content);
  };
  return { daemon, at, write, move: (from, to) => fs.renameSync(at(from), at(to)) };
}

for (const mode of ["native", "polling"]) {
  describe(mode, { concurrency: true }, () => {
    test("a tree is followed through new, moved and replaced directories", async (t) => {
      const { daemon, at, write, move } = setUp(t);
      const { call, expect } = await watch(daemon, [{ path: "p/t", recursive: true }], { mode });
      assert.equal(call.events[0].mode, mode);
      await expect(["p/t", "p/t/a/b/f"], () => write("p/t/a/b/f"));
      await expect(["p/t/a/b/f", "p/t/c/b/f"], () => move("p/t/a", "p/t/c"));
      await expect(["p/t/c/b/g"], () => write("p/t/c/b/g"));
      await expect(["p/t/c/b/f"], () => {
        fs.rmSync(at("p/t/c"), { recursive: true });
        fs.mkdirSync(at("p/t/c/b"), { recursive: true });
      });
      await expect(["p/t/c/b/h"], () => write("p/t/c/b/h"));
      await expect(["p/t", "p/t/c/b/h"], () => move("p", "q"));
      await expect(["p/t/new"], () => write("p/t/new"));
      call.cancel();
      assert.deepEqual(await call.result(), {});
    });

    test("what is excluded, too deep or beside the target is not reported", async (t) => {
      const { daemon, at, write } = setUp(t);
      for (const name of ["deep/skip/a", "deep/d/a", "flat/d/a"]) write(name);
      const targets = [{ path: "deep", recursive: true, exclude: { hidden: true, names: ["skip"] } }, { path: "flat" }];
      const { expect, reported } = await watch(daemon, targets, { mode });
      const seen = ["deep/d/😀", "deep/d/\uffff", "flat/.b"];
      await expect(seen, () => {
        for (const name of ["deep/skip/b", "deep/d/.b", "deep/d/skip", "flat/d/b", "beside", ...seen]) write(name);
        fs.readFileSync(at("deep/d/a"));
      });
      assert.deepEqual([...new Set(reported())].sort(), seen.map(at));
    });

    test("a link's file is followed through replacement, removal and return", async (t) => {
      const { daemon, at, write, move } = setUp(t);
      write("real/f");
      write("real/next");
      fs.symlinkSync("real/f", at("link"));
      const { expect } = await watch(daemon, [{ path: "link" }], { mode });
      await expect(["link"], () => move("real/next", "real/f"));
      await expect(["link"], () => fs.appendFileSync(at("real/f"), "x"));
      await expect(["link"], () => fs.rmSync(at("real/f")));
      await expect(["link"], () => write("real/f"));
    });

    test("a write is reported under each name of the file", async (t) => {
      const { daemon, at, write } = setUp(t);
      write("a/f");
      write("b/other");
      fs.linkSync(at("a/f"), at("b/f"));
      const { expect } = await watch(daemon, [{ path: "a" }, { path: "b" }], { mode });
      await expect(["a/f", "b/f"], () => write("a/f", "new"));
      await expect(["b/later"], () => fs.linkSync(at("a/f"), at("b/later")));
      await expect(["b/f", "b/moved"], () => fs.renameSync(at("b/f"), at("b/moved")));
      await expect(["a/f", "b/later", "b/moved"], () => write("a/f", "newer"));
    });

    test("a write that keeps size and time is seen", async (t) => {
      const { daemon, at, write } = setUp(t);
      const time = Math.floor(Date.now() / 1000) + 600;
      const rewrite = (content) => {
        write("f", content);
        fs.utimesSync(at("f"), time, time);
      };
      rewrite("one");
      const { expect } = await watch(daemon, [{ path: "f" }], { mode });
      await expect(["f"], () => rewrite("two"));
    });

    test("the limit on directories holds at the start and later, and a move does not trip it", async (t) => {
      const { daemon, at, write, move } = setUp(t);
      write("t/z/b/f");
      const targets = [{ path: at("t"), recursive: true }];
      assert.equal(await daemon.code({ op: "watch", targets, mode, maxDirectories: 2 }), "EINVAL");
      const overlapping = [{ path: "t", recursive: true }, { path: "t/z" }];
      const { call, expect } = await watch(daemon, overlapping, { mode, maxDirectories: 3 });
      await expect(["t/a/b/f"], () => move("t/z", "t/a"));
      write("t/c/f");
      assert.deepEqual(await call.result(), {});
      const { kind, code } = call.events.at(-1);
      assert.deepEqual([kind, code], ["error", "invalid"]);
    });

    test("an unreadable target fails, and an unreadable directory below it is followed once it opens", async (t) => {
      const { daemon, at, write } = setUp(t, { wrap: withoutPrivileges });
      write("t/shut/f");
      fs.chmodSync(at("t/shut"), 0);
      assert.equal(await daemon.code({ op: "watch", targets: [{ path: at("t/shut") }], mode }), "EACCES");
      const { call, expect } = await watch(daemon, [{ path: "t", recursive: true }], { mode });
      await expect(["t/shut/f"], () => fs.chmodSync(at("t/shut"), 0o755));
      await expect(["t/shut/g"], () => write("t/shut/g"));
      fs.chmodSync(at("t"), 0);
      await call.result();
      fs.chmodSync(at("t"), 0o755);
      assert.equal(call.events.at(-1).code, "permission_denied");
    });

    test("a mirror that only re-reads what is reported ends up equal to the tree", async (t) => {
      const { daemon, at, write } = setUp(t);
      const read = (path) => {
        try {
          return fs.statSync(path).isFile() ? fs.readFileSync(path, "utf8") : "directory";
        } catch {
          return undefined;
        }
      };
      fs.mkdirSync(at("t"));
      const { reported, call } = await watch(daemon, [{ path: "t", recursive: true }], { mode });
      let seed = 7;
      const draw = (count) => {
        seed = (seed * 48_271) % 2_147_483_647;
        return seed % count;
      };
      const name = () => ["t", ...Array.from({ length: 1 + draw(3) }, () => "abc"[draw(3)])].join("/");
      const mirror = new Map();
      let applied = 0;
      for (let round = 0; round < 25; round++) {
        for (let step = 0; step < 8; step++) {
          const acts = [
            () => write(name(), `${round}.${step}`),
            () => fs.renameSync(at(name()), at(name())),
            () => fs.rmSync(at(name()), { recursive: true }),
          ];
          try {
            acts[draw(5) % 3]();
          } catch {
            // Many drawn steps are impossible, such as writing below a file.
          }
        }
        const tree = fs.readdirSync(at("t"), { recursive: true }).map((entry) => at(`t/${entry}`));
        await waitFor(() => {
          for (const path of reported(applied)) mirror.set(path, read(path));
          applied = call.events.length;
          return [...tree, ...mirror.keys()].every((path) => mirror.get(path) === read(path));
        }, `the mirror in round ${round}`);
      }
    });
  });
}

test("when watches run out, it says so and goes on by polling", async (t) => {
  const { daemon, write } = setUp(t, { wrap: inNamespace(() => "echo 50 >/proc/sys/user/max_inotify_watches") });
  const overflow = { kind: "change", overflow: true, mode: "polling", payload: Buffer.alloc(0) };
  const early = await watch(daemon, [{ path: "t", recursive: true }]);
  assert.equal(early.call.events[0].mode, "native");
  const names = Array.from({ length: 200 }, (_, index) => `t/${index}/f`);
  await early.expect(names, () => names.map((name) => write(name)));
  assert.deepEqual(
    early.call.events.filter((event) => event.overflow),
    [overflow],
  );
  const late = await watch(daemon, [{ path: "t", recursive: true }]);
  assert.deepEqual([late.call.events[0], late.call.events[1].mode], [overflow, "polling"]);
  await late.expect(["t/199/g"], () => write("t/199/g"));
});

test("watchers of one directory share the system's watch, and outlive each other", async (t) => {
  const { daemon, write } = setUp(t, { wrap: inNamespace(() => "echo 1 >/proc/sys/user/max_inotify_instances") });
  const [last, ...others] = await Promise.all(Array.from({ length: 200 }, () => watch(daemon, [{ path: "." }])));
  assert.ok(others.every(({ call }) => call.events[0].mode === "native"));
  for (const { call } of others) call.cancel();
  await Promise.all(others.map(({ call }) => call.result()));
  await last.expect(["f"], () => write("f"));
});

test("no change is missed when the system drops notices", async (t) => {
  const { daemon, at } = setUp(t);
  const { call, reported } = await watch(daemon, [{ path: "." }]);
  const queue = Number(fs.readFileSync("/proc/sys/fs/inotify/max_queued_events", "utf8"));
  const files = ["a", "b"].map((name) => fs.openSync(at(name), "w"));
  daemon.child.kill("SIGSTOP");
  for (let count = 0; count < queue + 1000; count++) fs.writeSync(files[count % 2], "x");
  for (const file of files) fs.closeSync(file);
  fs.writeFileSync(at("unnoticed"), "");
  daemon.child.kill("SIGCONT");
  await waitFor(() => reported().includes(at("unnoticed")));
  assert.ok(!call.events.some((event) => event.overflow));
});
