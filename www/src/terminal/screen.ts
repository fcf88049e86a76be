/** xterm.js on one shell: flow control, replay, size, theme and touch. */
import { effect, signal } from "@preact/signals";
import { FitAddon } from "@xterm/addon-fit";
import { Unicode11Addon } from "@xterm/addon-unicode11";
import { WebLinksAddon } from "@xterm/addon-web-links";
import { Terminal } from "@xterm/xterm";
import "@xterm/xterm/css/xterm.css";
import { dark, MAC, phone, preferences } from "../ui/appearance.ts";
import { DARK, LIGHT } from "./colours.ts";
import { Composition } from "./composition.ts";
import type { Display, Shell } from "./shell.ts";
import { SharedSize, type Size } from "./size.ts";
import { scrollByTouch } from "./touch.ts";

/** Output that may wait to be drawn. It is what stands between Ctrl-C and the prompt, so it is small. */
const BACKLOG_BYTES = 32 << 10;
/** xterm.js parses on timers, which a hidden page hardly gets, and a build should not wait for them. */
const HIDDEN_BACKLOG_BYTES = 16 << 20;
/** A job's terminal has at most this many columns and rows. */
const MAX_SIDE = 1000;
/** What follows ESC when xterm.js reports the focus, and when it reports the mouse. Neither is typing. */
const FOCUS_REPORT = /^\[[IO]$/;
const MOUSE_REPORT = /^\[<\d/;

export class Screen implements Display {
  /** The key row's Ctrl, which holds for one key. */
  readonly control = signal(false);
  /** Whether it has had a size, and so can take the focus. */
  readonly ready = signal(false);
  /** Whether a program such as vim has the whole screen. */
  readonly isFullScreen = signal(false);
  readonly size: SharedSize;
  private readonly xterm: Terminal;
  private composition?: Composition;
  private partialCharacter = new Uint8Array();
  private readonly cleanups: (() => void)[] = [];
  private backlog = 0;
  private replaying = 0;

  constructor(
    private readonly host: HTMLElement,
    private readonly shell: Shell,
    /** Says whether it has dealt with a link. */
    followLink: (link: string, event: MouseEvent) => boolean,
  ) {
    const xterm = new Terminal({
      fontFamily: getComputedStyle(host).getPropertyValue("--mono"),
      lineHeight: 1.1,
      scrollback: 5000,
      minimumContrastRatio: 4.5,
      // The addon for Unicode 11 needs the first, and the handler for sizes below needs the second.
      allowProposedApi: true,
      windowOptions: { setWinSizeChars: true },
    });
    this.xterm = xterm;
    const fit = new FitAddon();
    xterm.loadAddon(fit);
    // Without it an emoji takes one column, where shells and the host's copy of the screen count two.
    xterm.loadAddon(new Unicode11Addon());
    xterm.unicode.activeVersion = "11";
    xterm.loadAddon(new WebLinksAddon((event, link) => followLink(link, event) || open(link, "_blank", "noopener")));
    xterm.attachCustomKeyEventHandler((event) => !this.isCopy(event));
    xterm.onData((data) => this.handleInput(data));
    xterm.onBinary((data) => shell.write(Uint8Array.from(data, (char) => char.charCodeAt(0))));
    xterm.onRender(() => this.keepCursorInView());
    xterm.buffer.onBufferChange(({ type }) => {
      this.isFullScreen.value = type === "alternate";
    });

    this.size = new SharedSize(
      ({ cols, rows }) => xterm.resize(cols, rows),
      (size) => shell.resize(size),
    );
    xterm.parser.registerCsiHandler({ final: "t" }, ([command, rows, cols]) => {
      if (command !== 8 || typeof rows !== "number" || typeof cols !== "number") return false;
      this.size.handleAnnouncement({ cols, rows });
      return true;
    });

    const observer = new ResizeObserver(() => {
      if (host.clientHeight === 0) return;
      const first = !xterm.element;
      if (first) this.open();
      const { cols, rows } = fit.proposeDimensions() ?? xterm;
      this.size.handleRoom({ cols: Math.min(cols, MAX_SIDE), rows: Math.min(rows, MAX_SIDE) });
      this.keepCursorInView();
      if (first) shell.connect(this);
      this.ready.value = true;
    });
    observer.observe(host);
    scrollByTouch(host, xterm, (direction) => this.arrow(direction));
    host.addEventListener("click", () => this.focus());
    this.cleanups.push(
      () => observer.disconnect(),
      effect(() => {
        xterm.options.theme = dark.value ? DARK : LIGHT;
        xterm.options.fontSize = phone.value ? 12 : 13;
        xterm.options.screenReaderMode = preferences.value.screenReader === true;
      }),
    );
  }

  room(): Size {
    return this.size.room;
  }

  takeSize(): void {
    this.size.take();
  }

  shareSize(isShared: boolean): void {
    this.xterm.write("", () => this.size.share(isShared));
  }

  show(output: Uint8Array, replay: boolean): Promise<void> | undefined {
    const bytes = this.wholeCharacters(output);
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
    this.sendComposition();
    this.xterm.input(data);
  }

  toggleControl(): void {
    this.sendComposition();
    this.control.value = !this.control.value;
    this.focus();
  }

  /** `direction` is the last letter of an arrow key's sequence. */
  arrow(direction: "A" | "B" | "C" | "D"): void {
    const start = this.control.value ? "[1;5" : this.xterm.modes.applicationCursorKeysMode ? "O" : "[";
    this.control.value = false;
    this.press(`\x1b${start}${direction}`);
  }

  paste(text: string): void {
    this.sendComposition();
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

  private open(): void {
    const { xterm } = this;
    xterm.open(this.host);
    // After Ctrl, a letter must not wait for the rest of a word.
    const onUpdate = () => this.control.value && this.sendComposition();
    if (xterm.textarea) this.composition = new Composition(xterm.textarea, onUpdate);
  }

  private sendComposition(): void {
    const text = this.composition?.take();
    if (text) this.xterm.input(text);
  }

  private handleInput(data: string): void {
    const { shell } = this;
    const sequence = data.startsWith("\x1b") ? data.slice(1) : "";
    // A query in replayed output was answered when it was new, and xterm.js cannot tell its answers from keys. A job's
    // replay has no queries, but setting the mode for focus reports again makes one.
    if (this.replaying > 0 && (!shell.isJob || FOCUS_REPORT.test(sequence))) return;
    if (FOCUS_REPORT.test(sequence) || MOUSE_REPORT.test(sequence)) {
      shell.write(data);
      return;
    }
    this.size.handleTyping();
    const isControl = this.control.value && /^[ @-~]$/.test(data);
    shell.type(isControl ? String.fromCharCode(data.charCodeAt(0) & 0x1f) : data);
    if (data.length === 1) this.control.value = false;
  }

  /** Holds back an incomplete character at the end. xterm.js 6.0 loses one that is cut after a byte 0x80. */
  private wholeCharacters(output: Uint8Array): Uint8Array {
    const bytes = new Uint8Array(this.partialCharacter.length + output.length);
    bytes.set(this.partialCharacter);
    bytes.set(output, this.partialCharacter.length);
    const tail = String.fromCharCode(...bytes.subarray(-3));
    const partial = /(?:[\xe0-\xef][\x80-\xbf]?|[\xf0-\xf4][\x80-\xbf]{0,2})$/.exec(tail)?.[0] ?? "";
    this.partialCharacter = bytes.slice(bytes.length - partial.length);
    return bytes.subarray(0, bytes.length - partial.length);
  }

  /** At another device's size there may be more rows than fit. */
  private keepCursorInView(): void {
    const { host, xterm } = this;
    if (!this.size.isForeign.peek() || !xterm.element) return;
    const rowPx = xterm.element.offsetHeight / xterm.rows;
    host.scrollTop = (xterm.buffer.active.cursorY + 1) * rowPx - host.clientHeight;
  }

  /** Ctrl-C on a selection is left to the browser, which copies. A Mac has another key for that. */
  private isCopy({ ctrlKey, key }: KeyboardEvent): boolean {
    if (MAC || !ctrlKey || key !== "c" || !this.xterm.hasSelection()) return false;
    // So that a second Ctrl-C interrupts.
    setTimeout(() => this.xterm.clearSelection());
    return true;
  }
}
