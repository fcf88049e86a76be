/** Swiping in a terminal. xterm.js 6 scrolls by wheel only. */
import type { Terminal } from "@xterm/xterm";

/** Programs scroll several lines for each step of a wheel. */
const ROWS_PER_WHEEL_STEP = 3;

/**
 * A swipe does what a wheel does in a native terminal. A program that wants the mouse gets wheel steps, any other
 * full-screen program gets arrow keys, and otherwise the scrollback moves.
 */
export function scrollByTouch(host: HTMLElement, xterm: Terminal, arrow: (direction: "A" | "B") => void): void {
  let y = 0;
  host.addEventListener("pointerdown", (event) => {
    y = event.clientY;
    // The row under the finger is replaced as soon as it scrolls.
    if (event.pointerType === "touch") host.setPointerCapture(event.pointerId);
  });
  host.addEventListener("pointermove", ({ pointerType, clientX, clientY }) => {
    if (pointerType !== "touch" || !xterm.element) return;
    // The X10 protocol reports buttons only.
    const wantsWheel = !["none", "x10"].includes(xterm.modes.mouseTrackingMode);
    const stepPx = (xterm.element.offsetHeight / xterm.rows) * (wantsWheel ? ROWS_PER_WHEEL_STEP : 1);
    const steps = Math.trunc((y - clientY) / stepPx);
    y -= steps * stepPx;
    if (!wantsWheel && xterm.buffer.active.type === "normal") return xterm.scrollLines(steps);
    const wheel = {
      clientX,
      clientY,
      deltaY: Math.sign(steps),
      deltaMode: WheelEvent.DOM_DELTA_LINE,
      cancelable: true,
    };
    for (let step = 0; step < Math.abs(steps); step++) {
      if (wantsWheel) xterm.element.dispatchEvent(new WheelEvent("wheel", wheel));
      else arrow(steps > 0 ? "B" : "A");
    }
  });
}
