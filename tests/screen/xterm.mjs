// The real xterm.js as a viewer, and everything about its state that later output or a user could notice.
import assert from "node:assert/strict";
import unicode11 from "@xterm/addon-unicode11";
import headless from "@xterm/headless";

/** How many lines above the screen a replay rebuilds. */
export const SCROLLBACK = 1000;

export class Viewer {
  /** What this terminal would have sent to the program. */
  answers = "";
  /** The palette's entries that the program has changed. A headless xterm.js only announces them. */
  colours = new Map();
  /** The address of each link by its id. xterm.js forgets a link when the row on which it began is deleted. */
  #links = new Map();
  #partialCharacter = Buffer.alloc(0);

  constructor({ cols, rows }, options = {}) {
    this.xterm = new headless.Terminal({
      cols,
      rows,
      scrollback: SCROLLBACK,
      allowProposedApi: true,
      logLevel: "off",
      windowOptions: { getWinSizeChars: true, setWinSizeChars: true },
      ...options,
    });
    this.xterm.loadAddon(new unicode11.Unicode11Addon());
    this.xterm.unicode.activeVersion = "11";
    this.xterm.parser.registerCsiHandler({ final: "t" }, ([command, rows, cols]) => {
      if (command === 8) this.xterm.resize(cols, rows);
      return command === 8;
    });
    this.xterm.onData((data) => {
      this.answers += data;
    });
    this.xterm._core._inputHandler.onColor((requests) => {
      for (const request of requests) this.#handleColour(request);
    });
    const links = this.xterm._core._oscLinkService;
    const register = links.registerLink.bind(links);
    links.registerLink = (link) => {
      const id = register(link);
      this.#links.set(id, link.uri);
      return id;
    };
  }

  /** Parses at once. The public `write` waits for a timer, which would make thousands of small writes slow. */
  write(bytes) {
    // xterm.js 6.0 loses a character that is cut after a byte 0x80, so it gets only whole ones.
    const all = Buffer.concat([this.#partialCharacter, Buffer.from(bytes)]);
    const cut = all.length - partialCharacterLength(all);
    this.#partialCharacter = all.subarray(cut);
    this.xterm._core._inputHandler.parse(all.subarray(0, cut));
  }

  /** Takes a step of a test: a new size, or the program's output. */
  apply({ size, output }) {
    this.write(size ? `\x1b[8;${size.rows};${size.cols}t` : output);
  }

  /** The text of the screen that is showing. */
  text() {
    const { active } = this.xterm.buffer;
    const row = (_, y) => active.getLine(active.baseY + y).translateToString(true);
    return Array.from({ length: this.xterm.rows }, row).join("\n");
  }

  state() {
    const { buffer, modes, options, _core: core } = this.xterm;
    const { _inputHandler: input, _charsetService: charsets, coreService, coreMouseService } = core;
    const alternate = buffer.active.type === "alternate";
    return {
      size: [this.xterm.cols, this.xterm.rows],
      showing: buffer.active.type,
      cursor: [buffer.active.cursorX, buffer.active.cursorY],
      normalLines: this.#lines(core.buffers.normal),
      alternateLines: alternate ? this.#lines(core.buffers.alt) : [],
      normal: this.#settings(core.buffers.normal),
      alternate: this.#settings(core.buffers.alt),
      pen: this.#style(input._curAttrData),
      modes: { ...modes, ...coreService.decPrivateModes, newLine: options.convertEol, blink: options.cursorBlink },
      cursorHidden: coreService.isCursorHidden,
      mouseEncoding: coreMouseService.activeEncoding,
      charsets: [charsets.glevel, ...[charsets.charset, ...[0, 1, 2, 3].map((g) => charsets._charsets[g])].map(nameOf)],
      titles: [input._windowTitle, input._iconName],
      colours: [...this.colours].sort(([a], [b]) => a - b).join(" "),
    };
  }

  #handleColour({ type, index, color }) {
    const [REPORT, SET] = [0, 1];
    if (type === REPORT) this.answers += `(colour ${index})`;
    else if (type === SET) this.colours.set(index, color);
    else if (index !== undefined) this.colours.delete(index);
    else for (let entry = 0; entry < 256; entry++) this.colours.delete(entry);
  }

  #settings(buffer) {
    const { cols, rows } = this.xterm;
    const savedRow = Math.max(0, Math.min(buffer.savedY - buffer.ybase, rows - 1));
    return {
      region: [buffer.scrollTop, buffer.scrollBottom],
      tabs: Array.from({ length: cols }, (_, x) => (x > 0 && buffer.tabs[x] ? "T" : ".")).join(""),
      savedCursor: [Math.min(buffer.savedX, cols - 1), savedRow],
      savedPen: [basicStyle(buffer.savedCurAttrData), Boolean(buffer.savedCurAttrData.isUnderline())],
      savedCharset: nameOf(buffer.savedCharset),
    };
  }

  /** A line is its cells with `|` between them, and a style wherever it changes. `↳` marks a continued line. */
  #lines(buffer) {
    const cell = this.xterm.buffer.normal.getNullCell();
    const first = Math.max(0, buffer.ybase - SCROLLBACK);
    return Array.from({ length: buffer.ybase + this.xterm.rows - first }, (_, index) => {
      const line = buffer.lines.get(first + index);
      let [text, previous] = [line.isWrapped && index > 0 ? "↳" : "", ""];
      for (let x = 0; x < this.xterm.cols; x++) {
        line.loadCell(x, cell);
        const style = this.#style(cell);
        if (style !== previous) text += `<${style}>`;
        previous = style;
        text += `${cell.getChars()}${["⁰", "", "²"][cell.getWidth()]}|`;
      }
      return text;
    });
  }

  #style(cell) {
    if (cell.fg === 0 && cell.bg === 0) return "";
    const style = [basicStyle(cell)];
    if (cell.isUnderline()) style.push(`underline ${cell.getUnderlineStyle() || 1} ${underlineColour(cell)}`);
    if (cell.hasExtendedAttrs() && cell.extended.urlId) style.push(`link ${this.#links.get(cell.extended.urlId)}`);
    return style.filter(Boolean).join(" ");
  }
}

function partialCharacterLength(bytes) {
  const end = bytes.subarray(-3).toString("latin1");
  return /(?:[\xc2-\xdf]|[\xe0-\xef][\x80-\xbf]?|[\xf0-\xf4][\x80-\xbf]{0,2})$/.exec(end)?.[0].length ?? 0;
}

const FLAGS = ["Bold", "Dim", "Italic", "Blink", "Inverse", "Invisible", "Strikethrough", "Overline", "Protected"];

function basicStyle(cell) {
  const words = FLAGS.filter((flag) => cell[`is${flag}`]());
  if (!cell.isFgDefault()) words.push(`fg ${cell.getFgColorMode() >> 24}:${cell.getFgColor()}`);
  if (!cell.isBgDefault()) words.push(`bg ${cell.getBgColorMode() >> 24}:${cell.getBgColor()}`);
  return words.join(" ");
}

/** SGR 59 leaves all bits set, which stands for the default colour. */
function underlineColour(cell) {
  const colour = cell.hasExtendedAttrs() ? cell.extended.underlineColor : 0;
  if (colour === 0 || colour === 0x3ffffff) return "";
  return `${cell.getUnderlineColorMode() >> 24}:${cell.getUnderlineColor()}`;
}

const nameOf = (charset) => Object.values(charset ?? {}).join("");

export function assertSameState(viewer, expected, message) {
  const [got, wanted] = [viewer.state(), expected.state()];
  try {
    assert.deepEqual(got, wanted);
  } catch (error) {
    error.message = `${message}\n${error.message}`;
    throw error;
  }
}
