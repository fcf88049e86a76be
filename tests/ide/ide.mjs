// The built IDE in Chromium, served by a real relay through a proxy that can fail, on a real sshd.
import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { after, before } from "node:test";
import { launchChromium, startChain, waitFor, which } from "../support/index.mjs";

export const SIZES = {
  desktop: { viewport: { width: 1280, height: 800 } },
  phone: { viewport: { width: 390, height: 800 }, isMobile: true, hasTouch: true },
};

/** `options` are those of `startChain`, and `browserArgs`. */
export async function startStage(options) {
  const env = {
    PATH: process.env.PATH,
    SHELL: which("bash"),
    LANG: "C.UTF-8",
    GIT_CONFIG_NOSYSTEM: "1",
    ...options?.sshd?.env,
  };
  const [chain, browser] = await Promise.all([
    startChain({ proxy: true, ...options, sshd: { env } }),
    launchChromium({ args: options?.browserArgs }),
  ]);
  // The system's profile sets a prompt and a PATH of its own.
  writeFileSync(join(chain.sshd.home, ".profile"), `PS1='$ '; PROMPT_COMMAND=; export PATH='${env.PATH}'\n`);
  let folders = 0;

  return {
    chain,
    browser,

    /** A new folder on the host. `files` maps paths to contents. */
    folder(files = {}, name = "project") {
      const root = chain.sshd.makeDir(join(chain.sshd.dir, String(++folders), name));
      writeFiles(root, files);
      return root;
    },

    /** A browser with storage of its own, on a blank page. It is closed after `t`, and must have seen no error. */
    async visitor(t, { size = "desktop", ...contextOptions } = {}) {
      const context = await browser.newContext({ ...SIZES[size], reducedMotion: "reduce", ...contextOptions });
      context.setDefaultTimeout(60_000);
      const errors = [];
      context.on("weberror", (error) => errors.push(error.error().stack));
      context.on("console", (message) => /Content.Security.Policy/.test(message.text()) && errors.push(message.text()));
      t.after(async () => {
        chain.proxy.restore();
        chain.proxy.shape();
        await context.close();
        assert.deepEqual(errors, []);
      });
      return new Ide(await context.newPage(), size === "phone");
    },

    link(root, fields) {
      const all = new URLSearchParams({ token: chain.token, target: chain.target, cwd: root, ...fields });
      return `${chain.proxy.httpUrl}/#${all}`;
    },

    /** Opens the IDE on `root`, by link. */
    async open(t, root, { link, ...visitorOptions } = {}) {
      const ide = await this.visitor(t, visitorOptions);
      await ide.page.goto(this.link(root, link));
      await ide.connected();
      return ide;
    },

    async stop() {
      await browser.close();
      await chain.stop();
    },
  };
}

/** One stage for all the tests of a file. */
export function useStage(options) {
  const stage = {};
  before(async () => void Object.assign(stage, await startStage(options)));
  after(() => stage.stop?.());
  return stage;
}

export function writeFiles(root, files) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), content);
  }
}

export const read = (root, path) => readFileSync(join(root, path), "utf8");

/** Waits until `actual()` equals `expected`, or matches it if that is a pattern. */
export async function becomes(actual, expected) {
  let failure;
  const holds = async () => {
    const value = await actual();
    try {
      if (expected instanceof RegExp) assert.match(value, expected);
      else assert.deepEqual(value, expected);
      return true;
    } catch (error) {
      failure = error;
      return false;
    }
  };
  await waitFor(holds, () => `this to pass: ${failure.message}`, { intervalMs: 50 });
}

/** What a user does, by roles and labels wherever the page has them. */
export class Ide {
  constructor(page, phone) {
    this.page = page;
    this.phone = phone;
  }

  button(name, within = this.page) {
    return within.getByRole("button", { name, exact: true });
  }

  press(name, within) {
    return this.touch(this.button(name, within));
  }

  touch(locator) {
    return this.phone ? locator.tap() : locator.click();
  }

  /**
   * For a button that a desktop shows only in the row under the pointer. A new row or a progress bar can move that row
   * away at any moment, so the pointer follows it.
   */
  async pressOnHover(row, button) {
    if (this.phone) return button.tap();
    const pressed = async () => {
      await row.hover();
      try {
        await button.click({ timeout: 10_000 });
        return true;
      } catch (error) {
        if (error.name !== "TimeoutError") throw error;
        return false;
      }
    };
    await waitFor(pressed, `${button} to stay under the pointer`);
  }

  /** Waits for the text to show. */
  sees(text) {
    return this.page.getByText(text).filter({ visible: true }).first().waitFor();
  }

  get dialog() {
    return this.page.getByRole("dialog");
  }

  linkState = () => this.page.locator(".link-state").innerText();

  connected() {
    return becomes(this.linkState, "Connected");
  }

  async reload() {
    await this.page.reload();
    await this.connected();
  }

  /** Changes the system's theme, which the page follows. */
  async theme(colorScheme) {
    await this.page.emulateMedia({ colorScheme });
    await this.page.locator(`html[data-theme=${colorScheme}]`).waitFor();
  }

  /** Files, Editor, Terminal or Agent. */
  async pane(name) {
    const stop = new RegExp(`^${name}`);
    if (this.phone)
      await this.touch(this.page.getByRole("navigation", { name: "Panes" }).getByRole("button", { name: stop }));
    else if (name === "Agent") await this.command("Agent");
  }

  /** Files, Search or Changes. */
  async side(name) {
    await this.pane("Files");
    const views = this.page.getByRole("navigation", { name: "Sidebar views" });
    await this.touch(views.getByRole("button", { name: new RegExp(`^${name}`) }));
  }

  async pick(query, option) {
    await this.touch(this.page.getByRole("banner").getByRole("button", { name: /^Go to file/ }));
    await this.dialog.getByRole("combobox").fill(query);
    await this.touch(this.dialog.getByRole("option").filter({ hasText: option }).first());
  }

  command(label) {
    return this.pick(`>${label}`, label);
  }

  /** By quick open. */
  async openFile(name) {
    await this.pick(name, name);
    await this.editor(name).waitFor();
  }

  row(name) {
    return this.page.getByRole("treeitem", { name, exact: true });
  }

  /** The rows of the search's results that have this text. */
  match(text) {
    return this.page.getByRole("tree", { name: "Matches" }).getByRole("treeitem").filter({ hasText: text });
  }

  /** The rows of Changes, as in "Staged" and "src/a.js modified". */
  changes = () =>
    this.page
      .getByRole("tree", { name: "Changed files" })
      .getByRole("treeitem")
      .evaluateAll((rows) => rows.map((row) => row.title));

  change(title) {
    return this.page.getByRole("tree", { name: "Changed files" }).getByTitle(title, { exact: true });
  }

  rows = () => this.page.getByRole("treeitem").evaluateAll((rows) => rows.map((row) => row.ariaLabel));

  async rowAction(name, action) {
    await this.pressOnHover(this.row(name), this.button(`Actions for ${name}`));
    await this.touch(this.page.getByRole("menuitem", { name: action }));
  }

  async answerName(name) {
    await this.dialog.getByLabel("Name", { exact: true }).fill(name);
    await this.page.keyboard.press("Enter");
  }

  editor(name) {
    return this.page.getByRole("textbox", { name: name ? `Text of ${name}` : /^Text of /, exact: true });
  }

  /** The lines that the editor has drawn. */
  text = async () => (await this.editor().locator(".cm-line").allTextContents()).join("\n");

  /** Types at the start or the end of the open file. */
  async type(text, where = "End") {
    await this.editor().press(`ControlOrMeta+${where}`);
    await this.page.keyboard.insertText(text);
  }

  /** By the editor's own find and replace. */
  async replace(find, replacement) {
    await this.press("Find and replace");
    for (const [name, text] of [
      ["Find", find],
      ["Replace", replacement],
    ]) {
      const field = this.page.getByRole("textbox", { name, exact: true });
      await field.fill(text);
      await field.press("End");
    }
    await this.touch(this.page.getByRole("button", { name: "replace all" }));
    await this.press("close");
  }

  async save() {
    await this.press("Save");
    await this.button("Saved").waitFor();
  }

  /** The rows of the terminal that shows. */
  screen = async () => {
    const rows = await this.page.locator(".shell.active .xterm-rows > div").allTextContents();
    return rows
      .map((row) => row.replaceAll("\u00a0", " ").trimEnd())
      .join("\n")
      .trimEnd();
  };

  prompt() {
    return becomes(this.screen, /\$$/);
  }

  /** Types a command at the prompt. */
  async run(command) {
    await this.pane("Terminal");
    await this.prompt();
    await this.touch(this.page.locator(".shell.active .terminal-host"));
    await this.page.keyboard.insertText(command);
    await this.page.keyboard.press("Enter");
  }

  /** Points the agent at a scripted model. */
  async setModel(model, { key = "", approve = true, silenceSeconds } = {}) {
    await this.pane("Agent");
    await this.press("Model settings");
    await this.page.getByLabel("Provider").selectOption("OpenAI-compatible server");
    await this.page.getByLabel("Base URL").fill(model.url);
    await this.page.getByLabel("Model", { exact: true }).fill(model.model);
    if (model.contextTokens) await this.page.getByLabel("Context window").fill(String(model.contextTokens));
    if (silenceSeconds) await this.page.getByLabel("Seconds of silence").fill(String(silenceSeconds));
    await this.page.getByLabel("API key").fill(key);
    await this.page.getByLabel("Ask before commands and writes").setChecked(approve);
    await this.press("Save settings");
  }

  async ask(text) {
    await this.page.getByLabel("Message to the agent").fill(text);
    await this.press("Send");
  }

  tool(name) {
    return this.page.getByRole("article", { name, exact: true });
  }
}
