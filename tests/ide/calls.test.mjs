// The causes that the Calls view gives for a slow call.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";
import { causesOf, verdict } from "../../www/src/calls/causes.ts";
import { becomes, useStage } from "./ide.mjs";

const stage = useStage();
const noise = (bytes) =>
  randomBytes(bytes)
    .toString("base64")
    .replace(/.{100}/g, "$&\n");
const action = (ide, title) => () =>
  ide.page
    .getByRole("list", { name: "Recent calls" })
    .getByRole("listitem")
    .filter({ hasText: title })
    .first()
    .innerText();

test("a slow link is named for a large file and for a small one", async (t) => {
  const ide = await stage.open(t, stage.folder({ "large.txt": noise(800_000), "small.txt": noise(30_000) }));
  await ide.press("Calls");
  for (const [name, bytesPerSecond, unit] of [
    ["large.txt", 400_000, "MiB"],
    ["small.txt", 10_000, "KiB"],
  ]) {
    stage.chain.proxy.shape({ bytesPerSecond });
    await ide.row(name).click();
    await becomes(action(ide, `Open ${name}`), new RegExp(`moved [\\d.]+ ${unit}.*openBinaryReader`, "s"));
  }
});

test("a delay that has just grown is named, and the status bar follows it up and down", async (t) => {
  const ide = await stage.open(t, stage.folder({ "small.txt": "a" }));
  const shownMs = async () => {
    const [number, unit] = (await ide.page.getByTitle("Round trip").innerText()).split(/\s/);
    return parseFloat(number) * (unit === "s" ? 1000 : 1);
  };
  await ide.press("Calls");
  await ide.row("small.txt").waitFor();
  stage.chain.proxy.shape({ delayMs: 400 });
  await ide.row("small.txt").click();
  await becomes(action(ide, "Open small.txt"), /\d round trips? of .*openBinaryReader\s+1 trip/s);
  await becomes(async () => (await shownMs()) >= 800, true);
  stage.chain.proxy.shape();
  await becomes(async () => (await shownMs()) < 400, true);
});

test("time is put down to the host only while the link was silent, and is otherwise unknown", () => {
  const call = (operation, bytes, link, roundTripMs = 50) => {
    const attributes = { operation, round_trips: 1, "bytes.received": bytes };
    return { start: 0, end: 3000, attributes, roundTripMs, link: { busy: 0, down: 0, ...link } };
  };
  const cases = [
    ["a slow disk with a large file", call("readTextFile", 1 << 20, { busy: 250 }), "work on the host"],
    ["a program that prints as it goes", call("exec", 1 << 20, { busy: 3000 }), "cause unknown"],
    ["a small call beside another's transfer", call("fileInfo", 100, { busy: 3000 }), "cause unknown"],
    ["an outage", call("fileInfo", 100, { down: 2500 }), "waited for the link"],
    ["a slow program and a short outage", call("exec", 100, { down: 100 }), "cause unknown"],
  ];
  for (const [name, span, expected] of cases) {
    assert.equal(verdict([span], 3000), expected, name);
    assert.equal(
      causesOf(span, 3000).reduce((sum, [, ms]) => sum + ms, 0),
      3000,
      name,
    );
  }
});
