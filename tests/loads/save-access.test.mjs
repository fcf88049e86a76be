// `saveFile` by an ordinary user, on files of other owners and groups: the same accounts have the same access after it.
// Making such files takes root. Any other user becomes root of a user namespace, over the ids that /etc/subuid lends them.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import { after, before, describe, test } from "node:test";
import { context, getOrThrow, IS_ROOT, output, startChain, waitFor, which } from "../support/index.mjs";
import { chainInNamespace, MIB, sh } from "./host.mjs";

/** Ids that need no account. The saver is in the groups `SAVER` and `TEAM`. */
const [SAVER, COLLEAGUE, GUEST, STRANGER, TEAM, OTHERS] = [61001, 61002, 61003, 61004, 62001, 62002];
const ACCOUNTS = {
  saver: [SAVER, TEAM],
  colleague: [COLLEAGUE, TEAM],
  guest: [GUEST, OTHERS],
  "a member of the saver's own group": [STRANGER, SAVER],
  stranger: [STRANGER, STRANGER],
};
const AS_ROOT = IS_ROOT ? [] : [which("unshare"), "--map-auto", "--map-root-user"];
const LACKS_IDS =
  "These tests need 65,536 ids for your user in /etc/subuid and /etc/subgid. See `--add-subuids` in `man usermod`.";
const become = ([user, group]) => `${which("setpriv")} --reuid=${user} --regid=${user} --groups=${group}`;

function asRoot(script, cwd) {
  const [program, ...args] = [...AS_ROOT, "sh", "-ec", script];
  return output(program, args, { cwd });
}

/** Each makes `d/f` differ from a plain file of the saver's, and says whether a rename can still stand in for it. */
const FILES = {
  "a private file": ["chmod 600 d/f", true],
  "a set-group-id program of the team": [`chgrp ${TEAM} d/f; chmod 2750 d/f`, true],
  "an ACL that denies the group and admits a guest": [
    `chgrp ${TEAM} d/f; setfacl -m g::---,u:${GUEST}:rw,o::--- d/f`,
    true,
  ],
  "a folder whose default ACL the file lacks": [`chmod 660 d/f; setfacl -d -m u:${GUEST}:rwx d`, true],
  "a set-group-id folder of another group": [`chmod 660 d/f; chgrp ${OTHERS} d; chmod g+s d`, true],
  "extended attributes": ["setfattr -n user.note -v kept d/f; setfattr -n user.empty d/f", true],
  "attributes that the saver cannot read": ["setfattr -n user.note -v kept d/f; chmod 200 d/f", false],
  "a second hard link": ["ln d/f link", false],
  "a colleague's file that the team can write": [`chown ${COLLEAGUE}:${TEAM} d/f; chmod 660 d/f`, false],
  "a guest's file with an ACL for the saver": [
    `chown ${GUEST}:${OTHERS} d/f; chmod 600 d/f; setfacl -m u:${SAVER}:rw d/f`,
    false,
  ],
  "a group that the saver is not in": [`chgrp ${OTHERS} d/f; chmod 660 d/f`, false],
  "a folder that the saver cannot write": ["chown 0:0 d", false],
  "a colleague's file in a sticky folder": [`chown 0:0 d; chmod 1777 d; chown ${COLLEAGUE} d/f; chmod 666 d/f`, false],
};

describe("a save by an ordinary user keeps who has access", () => {
  let chain;
  before(async () => {
    // This comes first, because servers that cannot be cleaned up would keep the test process alive.
    await assert.doesNotReject(asRoot(`${become([STRANGER, OTHERS])} true`), LACKS_IDS);
    chain = await startChain({ sshd: { shell: `${AS_ROOT.join(" ")} ${become(ACCOUNTS.saver)} /bin/sh` } });
    await asRoot(`chown ${SAVER} ${chain.sshd.home} ${chain.sshd.tmp}`);
  });
  after(async () => {
    if (!chain) return;
    await chain.connection.close();
    await asRoot("chown -R 0:0 .", chain.sshd.dir);
    await chain.stop();
  });

  /** What each account may do as the kernel judges it, and all that the kernel judges by. */
  function accessTo(cwd) {
    const rights = "for right in r w x; do /usr/bin/test -$right d/f && printf $right; done; echo";
    const tries = Object.entries(ACCOUNTS).map(([name, ids]) => `printf "${name}: "; ${become(ids)} sh -c '${rights}'`);
    return asRoot([...tries, "stat -c '%u %g %a %h' d/f", "getfattr -d -m - -e hex d/f"].join("\n"), cwd);
  }

  for (const [kind, [setUp, isAtomic]] of Object.entries(FILES)) {
    test(kind, async () => {
      const env = await chain.newEnv();
      await asRoot(`mkdir d; printf 'old text' > d/f; chown -R ${SAVER}:${SAVER} d; ${setUp}`, env.cwd);
      assert.equal(await sh(env, "id -u"), `${SAVER}\n`);
      const accessBefore = await accessTo(env.cwd);

      // Longer in several pieces, then shorter, then of the same size.
      let version = getOrThrow(await env.fileInfo("d/f", context));
      for (const content of [randomBytes(MIB).toString("hex"), "new", "NEW"]) {
        const result = getOrThrow(await env.saveFile("d/f", content, { ifUnchanged: version }, context));
        assert.equal(await accessTo(env.cwd), accessBefore);
        assert.deepEqual([result.saved, result.atomic], [true, isAtomic ? undefined : false]);
        const stale = getOrThrow(await env.saveFile("d/f", "stale", { ifUnchanged: version }, context));
        assert.deepEqual(stale, { saved: false, info: result.info });
        assert.ok((await asRoot("cat d/f; [ ! -e link ] || cmp link d/f", env.cwd)) === content);
        version = result.info;
      }
      assert.equal(await asRoot(`ls -A d; ls -A ${chain.sshd.tmp}`, env.cwd), "f\n");
    });
  }
});

describe("a save in place", () => {
  const save = (env, content) => env.saveFile("f", content, {}, context);

  test("reaches a file that is a bind mount, also in a read-only folder", async (t) => {
    const mounts = [
      "for folder in rw ro; do mkdir -p $folder; touch $folder/f; echo old > source-$folder; done",
      "mount --bind ro ro; mount -o remount,bind,ro ro",
      "mount --bind source-rw rw/f; mount --bind source-ro ro/f",
    ];
    const chain = await chainInNamespace(t, mounts.join("\n"));
    for (const folder of ["rw", "ro"]) {
      const env = await chain.newEnv({ cwd: `~/${folder}` });
      assert.equal(getOrThrow(await env.saveFile("f", "no", { ifUnchanged: null }, context)).saved, false);
      assert.equal(getOrThrow(await save(env, "new")).atomic, false);
      assert.equal(await sh(env, `ls -A; cat ../source-${folder}`), "f\nnew");
    }
  });

  test("leaves the old file when the disk has room for the draft and not for the file", async (t) => {
    const chain = await chainInNamespace(t, 'mount -t tmpfs -o size=4m none "$TMPDIR"');
    const env = await chain.newEnv({ cwd: chain.sshd.tmp });
    // The second is as long as the new content, but has no blocks yet.
    for (const make of ["printf old > f", "truncate -s 3M f"]) {
      const describeFile = "ls -A; cksum f; stat -c '%y %b' f";
      const old = await sh(env, `${make}; ln -f f link; ${describeFile}`);
      assert.equal((await save(env, randomBytes(3 * MIB))).error?.cause.code, "ENOSPC");
      assert.equal(await sh(env, describeFile), old);
    }
  });

  test("works on a file system that cannot reserve space", async (t) => {
    const chain = await chainInNamespace(t, 'mount -t ramfs none "$TMPDIR"');
    const env = await chain.newEnv({ cwd: chain.sshd.tmp });
    await sh(env, "printf old > f; ln f link");
    for (const size of [MIB, 100, 0]) {
      const bytes = randomBytes(size);
      assert.equal(getOrThrow(await save(env, bytes)).atomic, false);
      assert.ok(bytes.equals(getOrThrow(await env.readBinaryFile("link", context))));
    }
  });

  test("is finished by a daemon that is told to end in the middle of it", async (t) => {
    const chain = await startChain({ target: "local" });
    t.after(() => chain.stop());
    const { pid } = await chain.connection.info();
    const [path, bytes] = [`${chain.cwd}/f`, Buffer.alloc(64 * MIB, "n")];
    await sh(chain.env, "printf old > f; ln f link");
    const saving = save(chain.env, bytes);
    await waitFor(() => fs.statSync(path).size > 3, "the copy to begin", { intervalMs: 0 });
    process.kill(pid, "SIGTERM");
    await saving;
    await waitFor(() => !fs.existsSync(`/proc/${pid}/fd/0`), "the daemon to end");
    assert.ok(bytes.equals(fs.readFileSync(`${chain.cwd}/link`)));
  });
});
