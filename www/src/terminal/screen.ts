/** xterm.js on one shell: flow control, replay, size, theme and touch. */
import { effect, signal } from "@preact/signals";
import { FitAddon } from "@xterm/addon-fit";
import { WebLinksAddon } from "@xterm/addon-web-links";
import { Terminal } from "@xterm/xterm";
import "@xterm/xterm/css/xterm.css";
import { dark, MAC, phone, preferences } from "../ui/appearance.ts";
import { DARK, LIGHT } from "./colours.ts";
import type { Display, Shell } from "./shell.ts";

/** Output that may wait to be drawn. It is what stands between Ctrl-C and the prompt, so it is small. */
const BACKLOG_BYTES = 32 << 10;
/** xterm.js parses on timers, which a hidden page hardly gets, and a build should not wait for them. */
const HIDDEN_BACKLOG_BYTES = 16 << 20;

export class Screen implements Display {
  /** The key row's Ctrl, which holds for one key. */
  readonly control = signal(false);
  /** Whether it has had a size, and so can take the focus. */
  readonly ready = signal(false);
  private readonly xterm: Terminal;
  private readonly cleanups: (() => void)[] = [];
  private backlog = 0;
  private replaying = 0;

  constructor(
    host: HTMLElement,
    private readonly shell: Shell,
    /** Says whether it has dealt with a link. */
    followLink: (link: string, event: MouseEvent) => boolean,
  ) {
    const xterm = new Terminal({
      fontFamily: getComputedStyle(host).getPropertyValue("--mono"),
      lineHeight: 1.1,
      scrollback: 5000,
      minimumContrastRatio: 4.5,
    });
    this.xterm = xterm;
    const fit = new FitAddon();
    xterm.loadAddon(fit);
    xterm.loadAddon(new WebLinksAddon((event, link) => followLink(link, event) || open(link, "_blank", "noopener")));
    xterm.attachCustomKeyEventHandler((event) => !this.isCopy(event));
    // A query in replayed output was answered when it was new. xterm.js cannot tell its answers from keys.
    xterm.onData((data) => this.replaying === 0 && this.type(data));
    xterm.onBinary((data) => shell.write(Uint8Array.from(data, (char) => char.charCodeAt(0))));
    xterm.onResize((size) => shell.resize(size));

    const observer = new ResizeObserver(() => {
      if (host.clientHeight === 0) return;
      const first = !xterm.element;
      if (first) xterm.open(host);
      fit.fit();
      if (first) shell.connect(this);
      this.ready.value = true;
    });
    observer.observe(host);
    this.scrollByTouch(host);
    this.cleanups.push(
      () => observer.disconnect(),
      effect(() => {
        xterm.options.theme = dark.value ? DARK : LIGHT;
        xterm.options.fontSize = phone.value ? 12 : 13;
        xterm.options.screenReaderMode = preferences.value.screenReader === true;
      }),
    );
  }

  size() {
    return { cols: this.xterm.cols, rows: this.xterm.rows };
  }

  show(bytes: Uint8Array, replay: boolean): Promise<void> | undefined {
    this.backlog += bytes.length;
    if (replay) this.replaying++;
    const drawn = new Promise<void>((resolve) =>
      this.xterm.write(bytes, () => {
        this.backlog -= bytes.length;
        if (replay) this.replaying--;
        resolve();
      }),
    );
    return this.backlog > (document.hidden ? HIDDEN_BACKLOG_BYTES : BACKLOG_BYTES) ? drawn : undefined;
  }

  /** Sends a key as if it were typed. */
  press(data: string): void {
    this.xterm.input(data);
  }

  /** `direction` is the last letter of an arrow key's sequence. */
  arrow(direction: "A" | "B" | "C" | "D"): void {
    const start = this.control.value ? "[1;5" : this.xterm.modes.applicationCursorKeysMode ? "O" : "[";
    this.control.value = false;
    this.press(`\x1b${start}${direction}`);
  }

  paste(text: string): void {
    this.xterm.paste(text);
  }

  /** The selection, or else all that is on the screen. A finger cannot select in xterm.js. */
  text(): string {
    const { active } = this.xterm.buffer;
    const lines = Array.from({ length: this.xterm.rows }, (_, row) => active.getLine(active.viewportY + row));
    const joined = lines.map((line) => (line?.isWrapped ? "" : "\n") + (line?.translateToString(true) ?? ""));
    return this.xterm.getSelection() || joined.join("").trim();
  }

  focus(): void {
    this.xterm.focus();
  }

  dispose(): void {
    for (const cleanup of this.cleanups) cleanup();
    this.xterm.dispose();
  }

  private type(data: string): void {
    if (this.control.value && /^[ @-~]$/.test(data)) {
      this.shell.write(String.fromCharCode(data.charCodeAt(0) & 0x1f));
    } else this.shell.write(data);
    if (data.length === 1) this.control.value = false;
  }

  /** Ctrl-C on a selection is left to the browser, which copies. A Mac has another key for that. */
  private isCopy({ ctrlKey, key }: KeyboardEvent): boolean {
    if (MAC || !ctrlKey || key !== "c" || !this.xterm.hasSelection()) return false;
    // So that a second Ctrl-C interrupts.
    setTimeout(() => this.xterm.clearSelection());
    return true;
  }

  /** xterm.js 6 scrolls by wheel only. In a full-screen program, a swipe is arrow keys. */
  private scrollByTouch(host: HTMLElement): void {
    let y = 0;
    host.addEventListener("pointerdown", (event) => {
      y = event.clientY;
      // The row under the finger is replaced as soon as it scrolls.
      if (event.pointerType === "touch") host.setPointerCapture(event.pointerId);
    });
    host.addEventListener("pointermove", (event) => {
      if (event.pointerType !== "touch") return;
      const rowPx = host.clientHeight / this.xterm.rows;
      const lines = Math.trunc((y - event.clientY) / rowPx);
      y -= lines * rowPx;
      if (this.xterm.buffer.active.type === "normal") this.xterm.scrollLines(lines);
      else for (let line = 0; line < Math.abs(lines); line++) this.arrow(lines > 0 ? "B" : "A");
    });
    host.addEventListener("click", () => this.focus());
  }
}
