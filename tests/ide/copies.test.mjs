// The rule of the editor's state machine, under random use: text goes only when the user chooses so.
//
// Every piece of text is a line with a number of its own. A line is "owed" from when it is typed, or written to the
// disk by another program, until the user gives it up or another program removes it from the disk. Each call to the
// disk or the store takes effect at one random moment and answers at a later one.
// `PI_ENV_SEEDS=5000 node --test tests/ide/copies.test.mjs` runs longer.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as settle } from "node:timers/promises";
import { Copies } from "../../www/src/editor/copies/copies.ts";
import { sameVersion } from "../../www/src/editor/copies/ports.ts";
import { toText } from "../../www/src/editor/text-format.ts";
import { seeded } from "../support/random.mjs";

const SEEDS = Number(process.env.PI_ENV_SEEDS ?? 150);
const STEPS = 120;
const PATHS = ["/a", "/b", "/c"];

const linesOf = (text) => String(text ?? "").match(/<\d+>/g) ?? [];

class World {
  disk = new Map();
  store = new Map();
  owed = new Set();
  /** What has been started and has not happened yet. Those of one `queue` happen in order. */
  pending = [];
  log = [];
  serial = 1000;

  constructor(seed) {
    this.random = seeded(seed);
    for (const path of PATHS.slice(0, 2)) this.writeFromOutside(path);
    this.pages = [this.loadPage(), this.loadPage()];
  }

  newLine() {
    const line = `<${++this.serial}>`;
    this.owed.add(line);
    return `${line}\n`;
  }

  release(text) {
    for (const line of linesOf(text)) this.owed.delete(line);
  }

  /** The user gives up a copy's text, which does not give up what the disk holds. */
  giveUp(copy) {
    const onDisk = [...this.disk.values()].map(({ text }) => text).join();
    this.release(linesOf(copy.text.value).filter((line) => !onDisk.includes(line)));
  }

  setFile(path, text, mtimeMs = ++this.serial) {
    if (text === undefined) this.disk.delete(path);
    else
      this.disk.set(path, {
        kind: "text",
        text,
        format: { bom: false, ends: "LF" },
        info: { size: text.length, mtimeMs },
      });
    for (const page of this.pages ?? []) this.later(page, "watcher", () => page.copies.changed([path]));
  }

  writeFromOutside(path, keepVersion = false) {
    const old = this.disk.get(path);
    const kept = old?.text.replace(/^.*\n/, "") ?? "";
    this.release(old?.text);
    this.setFile(path, this.newLine() + kept, keepVersion ? old?.info.mtimeMs : undefined);
  }

  later(page, queue, run) {
    this.pending.push({ page, queue, run });
  }

  call(page, queue, effect) {
    return new Promise((resolve, reject) => {
      this.later(page, queue, () => {
        const answer = (settleCall) => this.later(page, `${queue} answers`, settleCall);
        try {
          const result = effect();
          answer(() => resolve(result));
        } catch (error) {
          answer(() => reject(error));
        }
      });
    });
  }

  loadPage() {
    const page = {};
    const read = (path, { unless }) =>
      this.call(page, "disk", () => {
        const file = this.disk.get(path) ?? { kind: "missing", info: null };
        return unless && sameVersion(unless, file.info) ? undefined : file;
      });
    const write = (path, content, expected) =>
      this.call(page, "disk", () => {
        const info = this.disk.get(path)?.info;
        if (info?.size !== expected?.size || info?.mtimeMs !== expected?.mtimeMs) return undefined;
        // A session can end before or after the write has happened.
        if (this.random.chance(0.9)) this.setFile(path, content);
        else throw new Error("lost");
        if (this.random.chance(0.1)) throw new Error("lost");
        return this.disk.get(path).info;
      });
    const apply = (change) =>
      this.call(page, "store", () => {
        if (this.storeIsFull && change.added) throw new Error("full");
        for (const { path, id } of change.removed) this.store.delete(path + id);
        if (change.added) this.store.set(change.added.path + change.added.id, change.added);
        for (const other of this.pages.filter((each) => each !== page)) {
          this.later(other, "channel", () => other.copies.handleDraftChange(change));
        }
      });
    page.copies = new Copies({ disk: { read, write }, drafts: { apply }, onStoreFailure() {} });
    page.copies.restore([...this.store.values()]);
    return page;
  }

  async advance() {
    const { page, queue } = this.random.pick(this.pending);
    const first = this.pending.findIndex((each) => each.page === page && each.queue === queue);
    const [{ run }] = this.pending.splice(first, 1);
    if (!page.gone) run();
    await settle();
  }

  async drain(timers) {
    do {
      while (this.pending.length > 0) await this.advance();
      timers.tick(1000);
      await settle();
    } while (this.pending.length > 0);
  }

  /** An owed line is on disk or in the store, or else in a page that would warn before it closes. */
  check() {
    const copies = this.pages.flatMap((page) => page.copies.all.value);
    const kept = [
      ...[...this.disk.values()].map(({ text }) => text),
      ...[...this.store.values()].map(({ content }) => content),
      ...copies.filter((copy) => copy.atRisk).map((copy) => copy.text.value),
    ].join();
    assert.deepEqual(
      [...this.owed].filter((line) => !kept.includes(line)),
      [],
      "these lines are lost",
    );
  }
}

/** Each gets a page, one of its copies if it has any, and a path. */
const ACTIONS = {
  open: (_, { page, path }) => page.copies.open(path).start(),
  type: (world, { copy }) => copy?.text.value && copy.edit(toText(copy.text.value + world.newLine())),
  typeMore: (world, choice) => ACTIONS.type(world, choice),
  save: (_, { copy }) => void copy?.save().catch(() => {}),
  close: (_, { page, copy }) => copy && page.copies.close(copy),
  discard(world, { page, copy }) {
    if (!copy || world.random.chance(0.5)) return;
    world.giveUp(copy);
    page.copies.discard(copy);
  },
  keepMine(world, { copy }) {
    world.release(copy?.conflict.value?.text);
    copy?.keepMine();
  },
  useDisk(world, { copy }) {
    if (copy?.conflict.value) world.giveUp(copy);
    copy?.useDisk();
  },
  reload(world, { page }) {
    if (page.copies.atRisk) return;
    page.gone = true;
    const next = world.loadPage();
    world.pages[world.pages.indexOf(page)] = next;
    for (const copy of next.copies.all.value) if (world.random.chance(0.7)) copy.start();
  },
  rename(world, { page, path }) {
    const to = world.random.pick(PATHS);
    const rename = () => {
      const file = world.disk.get(path);
      if (!file || world.disk.has(to)) return false;
      world.setFile(path, undefined);
      world.setFile(to, file.text, file.info.mtimeMs);
      return true;
    };
    void world.call(page, "disk", rename).then((done) => done && page.copies.moved(path, to));
  },
  delete(world, { page, path }) {
    if (world.random.chance(0.5)) return;
    const remove = () => {
      world.release(world.disk.get(path)?.text);
      world.setFile(path, undefined);
    };
    void page.copies.delete([path], () => world.call(page, "disk", remove));
  },
  outsideWrite: (world, { path }) => world.writeFromOutside(path),
  async outsideWriteThatKeepsSizeAndTime(world, { path, timers }) {
    // Between a save's comparison and its write, such a change cannot be seen.
    await world.drain(timers);
    const before = world.pending.length;
    world.writeFromOutside(path, true);
    // A watcher that polls misses it too.
    world.pending.length = before;
  },
  async outsideDelete(world, { path, timers }) {
    await world.drain(timers);
    const open = world.pages.flatMap((page) => page.copies.all.value).filter((copy) => copy.path === path);
    for (const copy of open) copy.start();
    await world.drain(timers);
    world.release(world.disk.get(path)?.text);
    const lastCopies = open.flatMap((copy) => linesOf(copy.text.value));
    world.setFile(path, undefined);
    await world.drain(timers);
    for (const line of lastCopies) world.owed.add(line);
  },
  fillOrFreeTheStore(world) {
    world.storeIsFull = world.random.chance(0.15);
  },
};

test("no sequence of typing, saving, reloading, renaming, deleting and outside changes in two tabs loses text", async (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const { timers } = t.mock;
  let linesChecked = 0;
  for (let seed = 1; seed <= SEEDS; seed++) {
    const world = new World(seed);
    const { random } = world;
    try {
      for (let step = 0; step < STEPS; step++) {
        const [name, page, path] = [random.pick(Object.keys(ACTIONS)), random.pick(world.pages), random.pick(PATHS)];
        const copy = random.pick(page.copies.all.value);
        world.log.push(
          `${name} page ${world.pages.indexOf(page)} path ${path} copy ${copy?.path} ${linesOf(copy?.text.value)}`,
        );
        await ACTIONS[name](world, { page, copy, path, timers });
        await settle();
        world.check();
        timers.tick(100);
        while (world.pending.length > 0 && random.chance(0.85)) {
          await world.advance();
          world.check();
        }
      }
      await world.drain(timers);
      world.check();
      linesChecked += world.owed.size;
    } catch (error) {
      throw new Error(`seed ${seed}:\n${world.log.slice(-25).join("\n")}\n${error.message}`, { cause: error });
    }
  }
  assert.ok(linesChecked > SEEDS, "the sequences leave text to check");
});

/** Two pages, of which the first has typed into `/a` while another program changed it. */
async function inConflict(t, content = "old") {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const world = new World(1);
  const drain = async () => {
    await settle();
    await world.drain(t.mock.timers);
  };
  world.setFile("/a", content);
  const copy = world.pages[0].copies.open("/a");
  copy.start();
  await drain();
  copy.edit(toText(`${content} mine`));
  world.setFile("/a", `${content} theirs`);
  await drain();
  return { world, copy, drain };
}

test("an overwrite that the user agreed to goes ahead unless the disk's text has changed since", async (t) => {
  const { world, copy, drain } = await inConflict(t);
  const first = copy.conflict.value;
  world.setFile("/a", "another");
  await drain();
  copy.keepMineOver(first);
  assert.equal(copy.conflict.value.text, "another");

  const second = copy.conflict.value;
  void copy.sync();
  await drain();
  copy.keepMineOver(second);
  const saved = copy.save();
  await drain();
  assert.deepEqual([await saved, world.disk.get("/a").text], [true, "old mine"]);
});

test("a conflict that is settled in one browser tab ends in a tab that only shows the draft", async (t) => {
  const { world, copy, drain } = await inConflict(t, "x".repeat(40_000));
  world.pages[1] = world.loadPage();
  const [shown] = world.pages[1].copies.all.value;
  shown.start();
  await drain();
  assert.equal(shown.conflict.value.kind, "text");
  copy.keepMine();
  await drain();
  assert.equal(shown.conflict.value, undefined);
});

test("of two copies that become the same, the one stays in which the user can undo", async (t) => {
  const { world, drain } = await inConflict(t);
  const [draft] = world.store.values();
  world.store.set("newer", { ...draft, id: `${draft.id}9`, content: "old theirs" });
  world.pages = [world.loadPage()];
  const { copies } = world.pages[0];
  const [clean, dirty] = copies.all.value;
  for (const copy of [clean, dirty]) copy.start();
  await drain();
  assert.deepEqual([clean.dirty.value, dirty.dirty.value], [false, true]);
  dirty.useDisk();
  assert.ok(copies.all.value.length === 1 && copies.all.value[0] === dirty);
});

test("trying again to open a file is a first read too, so that its error is told", async () => {
  const reads = [];
  const read = async (_, { isFirstRead }) => {
    reads.push(isFirstRead);
    throw new Error("is a directory");
  };
  const copy = new Copies({ disk: { read }, drafts: {} }).open("/a");
  copy.start();
  await settle();
  assert.equal(copy.showing.value.kind, "failed");
  await copy.sync();
  assert.deepEqual(reads, [true, true]);
});
