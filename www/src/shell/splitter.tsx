/** The draggable edge of a pane. */
import { useIde } from "./ide.ts";
import type { Closable } from "./panes.ts";

const SMALLEST_PX = 160;
const STEP_PX = 24;
const NAMES = {
  side: "Width of the sidebar",
  panel: "Height of the terminal",
  preview: "Width of the preview",
  agent: "Width of the agent",
};

export function Splitter({ pane }: { pane: Closable }) {
  const { panes } = useIde();
  const size = panes.size(pane);
  const upright = pane !== "panel";
  const largest = Math.round(upright ? innerWidth * 0.45 : innerHeight * 0.8);
  /** Moving right or down makes only the sidebar larger. */
  const sign = pane === "side" ? 1 : -1;
  const resize = (to: number) => panes.resize(pane, Math.round(Math.max(SMALLEST_PX, Math.min(to, largest))));

  function onPointerDown(down: PointerEvent) {
    const edge = down.currentTarget as HTMLElement;
    const along = (event: PointerEvent) => (upright ? event.clientX : event.clientY);
    down.preventDefault();
    edge.setPointerCapture(down.pointerId);
    edge.onpointermove = (move) => resize(size + sign * (along(move) - along(down)));
    edge.onlostpointercapture = () => {
      edge.onpointermove = null;
    };
  }

  function onKeyDown({ key }: KeyboardEvent) {
    const direction = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[key];
    if (direction) resize(size + sign * direction * STEP_PX);
  }

  return (
    <hr
      class={`splitter ${pane}`}
      tabIndex={0}
      aria-label={NAMES[pane]}
      aria-orientation={upright ? "vertical" : "horizontal"}
      aria-valuenow={size}
      aria-valuemin={SMALLEST_PX}
      aria-valuemax={largest}
      {...{ onPointerDown, onKeyDown }}
    />
  );
}
