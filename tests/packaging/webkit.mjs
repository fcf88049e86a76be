// WebKitGTK, which has no headless mode: its WebDriver on a display of its own.
import { browserHome, freePort, removeDir, start, tempDir, waitFor } from "../support/index.mjs";

/** Opens `url` and waits for the page to set its title. */
export async function titleInWebKit(url) {
  const home = tempDir("webkit");
  const display = start("Xvfb", ["-displayfd", "1", "-nolisten", "tcp"]);
  const [number] = await display.waitForOutput(/\d+(?=\n)/);
  const port = await freePort();
  const driver = start("WebKitWebDriver", [`--port=${port}`], {
    env: {
      ...browserHome(home),
      XDG_RUNTIME_DIR: home,
      DISPLAY: `:${number}`,
      GDK_BACKEND: "x11",
      // GTK would start a session bus, which would outlive it.
      DBUS_SESSION_BUS_ADDRESS: "disabled:",
      NO_AT_BRIDGE: "1",
      WEBKIT_DISABLE_COMPOSITING_MODE: "1",
    },
  });
  async function command(path, body) {
    const request = body && { method: "POST", body: JSON.stringify(body) };
    const response = await fetch(`http://127.0.0.1:${port}${path}`, request);
    if (!response.ok) throw new Error(`${path}: ${await response.text()}\n${driver.stderr}`);
    return (await response.json()).value;
  }
  try {
    await waitFor(() => command("/status").catch(() => false), "WebKit's driver");
    const { sessionId } = await command("/session", { capabilities: {} });
    await command(`/session/${sessionId}/url`, { url });
    return await waitFor(() => command(`/session/${sessionId}/title`), "the page's title");
  } finally {
    await driver.stop();
    await display.stop();
    removeDir(home);
  }
}
