// Where a replay is known to differ from xterm.js. "Known differences" in docs/jobs.md says the same for users.

/** Applies a resize, or the pieces of some output, to the viewer. Returns the first difference that it runs into. */
export function knownDifference(viewer, steps) {
  const core = viewer.xterm._core;
  const whole = { size: steps[0].size, text: Buffer.concat(steps.flatMap(({ output }) => output ?? [])).toString() };
  const before = Object.keys(BEFORE).find((name) => BEFORE[name](core, whole));
  if (before) return before;
  for (const step of steps) {
    try {
      viewer.apply(step);
    } catch {
      return "xterm.js throws, as it does for ED 1 in its last cell while it has no scrollback";
    }
    const after = Object.keys(AFTER).find((name) => AFTER[name](core, step));
    if (after) return after;
  }
}

const BEFORE = {
  "a combining mark follows a wide character that was dropped because autowrap is off": (core, { text }) =>
    !core.coreService.decPrivateModes.wraparound && /[\p{M}\u200d]/u.test(text),

  "insert mode is on while the cursor is on the second half of a wide character": ({ buffer, coreService }, { text }) =>
    coreService.modes.insertMode && hasText(text) && isSpacer(buffer.lines.get(buffer.ybase + buffer.y), buffer.x),

  "a narrower size wraps text below the cursor": ({ buffers: { normal }, cols }, { size }) =>
    size?.cols < cols &&
    linesOf(normal, normal.ybase + normal.y + 1).some((line) => line.isWrapped || line.getTrimmedLength() > size.cols),

  "a new width rewraps a line that ends in coloured empty cells or a lone combining mark": (core, { size }) =>
    size &&
    size.cols !== core.cols &&
    linesOf(core.buffers.normal, 0).some((line) => {
      const end = line.getTrimmedLength();
      const isColoured = () => Array.from({ length: core.cols - end }).some((_, x) => hasStyle(line, end + x));
      return line.hasContent(end) && end < core.cols ? true : line.isWrapped && size.cols < core.cols && isColoured();
    }),

  "a new width rewraps text with combining marks, which xterm.js garbles": ({ buffers, cols }, { size }) =>
    size &&
    size.cols !== cols &&
    linesOf(buffers.normal, 0).some(
      (line, index, lines) =>
        (line.isWrapped || lines[index + 1]?.isWrapped || line.getTrimmedLength() > size.cols) &&
        Object.keys(line._combined).length > 0,
    ),

  "columns of the alternate screen that a narrower size hid come back": (core, { size, text }) =>
    (size || (core.coreService.modes.insertMode && hasText(text)) || /[P@A}~]$/.test(text)) &&
    linesOf(core.buffers.alt, 0).some((line) => line.length > core.cols),
};

const AFTER = {
  "half of a wide character is left": (core, { size }) =>
    [core.buffers.normal, core.buffer].some((buffer) =>
      linesOf(buffer, size ? 0 : buffer.ybase - core.rows).some((line) => hasHalf(line, core.cols)),
    ),

  "tab stops were changed, and some lie beyond the last column": ({ buffers, cols }) =>
    [buffers.normal, buffers.alt].some(({ tabs }) => {
      const stops = Object.keys(tabs).filter((x) => x > 0);
      return stops.at(-1) >= cols && stops.some((x, index) => Number(x) !== 8 * (index + 1));
    }),

  "a combining mark with nothing to join follows a full row": ({ buffer, cols }) => buffer.x > cols,

  "a wrap is pending after an empty cell, in a row that is not all empty": ({ buffer, cols }) => {
    const line = buffer.lines.get(buffer.ybase + buffer.y);
    const differs = (x) => line.hasContent(x) || line.getFg(x) !== 0 || line.getBg(x) !== line.getBg(0);
    const lastIsEmpty = !line.hasContent(cols - 1) && line.getWidth(cols - 1) === 1;
    return buffer.x === cols && lastIsEmpty && Array.from({ length: cols }).some((_, x) => differs(x));
  },

  "autowrap is off, and a wide character was dropped that REP would repeat": (core) => {
    const lastWidth = (core._inputHandler._parser.precedingJoinState >> 1) & 3;
    return !core.coreService.decPrivateModes.wraparound && lastWidth === 2 && core.buffer.x === core.cols - 1;
  },

  "the character set was restored with a cursor that is no longer the saved one": ({ _charsetService, buffer }) => {
    const { charset, glevel, _charsets: slots } = _charsetService;
    return charset !== slots[glevel] && charset !== buffer.savedCharset;
  },

  "the alternate screen has a single row": ({ buffer, buffers, rows }) => buffer === buffers.alt && rows === 1,

  "the alternate screen has grown a scrollback after the terminal got lower": ({ buffers }) => buffers.alt.ybase > 0,

  "restoring the cursor has brought back half of an underline or a link": ({ _inputHandler }) => {
    const pen = _inputHandler._curAttrData;
    const [hasFlag, hasKind] = [(pen.fg & 0x10000000) !== 0, (pen.extended._ext & 0x1c000000) !== 0];
    return hasFlag !== hasKind || Boolean(pen.hasExtendedAttrs()) === pen.extended.isEmpty();
  },
};

function linesOf({ lines }, from) {
  const first = Math.max(0, from);
  return Array.from({ length: lines.length - first }, (_, index) => lines.get(first + index));
}

/** Whether some output may print. Most that starts with ESC does not. */
const hasText = (text) => text !== "" && (!text.startsWith("\x1b") || text.endsWith("\x18"));
const hasStyle = (line, x) => line.getFg(x) !== 0 || line.getBg(x) !== 0;
const isSpacer = (line, x) => x < line.length && line.getWidth(x) === 0 && !line.hasContent(x);

function hasHalf(line, cols) {
  for (let x = 0; x <= cols; x++) {
    if ((x < cols && isSpacer(line, x)) !== (x > 0 && line.getWidth(x - 1) === 2)) return true;
  }
  return false;
}
