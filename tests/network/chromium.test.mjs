// A real page that goes offline, comes to the front and reloads. waiting.test.mjs freezes and throttles one.
import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { isAlive, waitFor } from "../support/index.mjs";
import { assertSame, gate, numbers } from "./support.mjs";
import { startBrowsing } from "./tabs.mjs";

const { openTab, stop } = await startBrowsing();
after(stop);

/** With no timer to end a back-off, only an event can bring the next dial. */
function stopTimers() {
  globalThis.setTimeout = () => 0;
}

describe("in Chromium", { concurrency: true }, () => {
  test("a page that was offline dials when it is online again, and has lost nothing", async (t) => {
    const { page, proxy, disk, call, sees } = await openTab(t, { prepare: stopTimers });
    await call("run", `seq 5; ${gate("go")}; seq 6 50000; touch done`);
    await sees(({ output }) => output.endsWith("5\n"));
    await page.context().setOffline(true);
    // Chromium's emulation leaves open sockets alone.
    proxy.cut();
    await sees(({ states }) => states.includes("reconnecting"));
    await call("type", "echo typed $((6 * 7))\n");
    disk.write("go");
    await disk.awaits("done");
    assert.equal(proxy.open(), 0);

    await page.context().setOffline(false);
    const { output, states } = await sees(({ result, screen }) => result === 0 && screen.includes("typed 42"));
    assertSame(output, numbers(50_000), "the output");
    assert.deepEqual(states, ["connecting", "connected", "reconnecting", "connected"]);
  });

  test("a page that comes to the front dials at once", async (t) => {
    const { page, proxy, sees } = await openTab(t, { prepare: stopTimers });
    proxy.refuse();
    await waitFor(() => proxy.accepted >= 2, "a failed dial");
    await sees(({ states }) => states.includes("reconnecting"));
    proxy.restore();
    // Repeated, because the page may not have learnt yet that its dial failed.
    await waitFor(async () => {
      await page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
      return proxy.open() === 1;
    }, "a dial");
    await sees(({ states }) => states.at(-1) === "connected");
  });

  test("a reload finds its shell still running, and ends the old page's command", async (t) => {
    const { page, disk, call, sees, start, pid } = await openTab(t);
    await call("type", "answer=$((6 * 7)); echo before $answer\n");
    await call("run", "echo $$; exec sleep 600");
    const { output } = await sees(({ screen, output }) => screen.includes("before 42") && output);
    await call("type", `${gate("go")}; echo between $answer; touch done\n`);
    await sees(({ screen }) => screen.includes("between"));

    await page.reload();
    disk.write("go");
    await disk.awaits("done");
    assert.equal(await start(), pid);
    await call("type", "echo after $answer\n");
    const { replayed, screen } = await sees(({ screen }) => screen.includes("after 42"));
    assert.match(replayed, /before 42/);
    assert.deepEqual(`${replayed}${screen}`.match(/\w+ 42/g), ["before 42", "between 42", "after 42"]);
    await waitFor(() => !isAlive(Number(output)), "the command to die");
  });
});
