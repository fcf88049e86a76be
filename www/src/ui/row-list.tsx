/** A list or tree of any length: only the rows in view exist, and the keyboard moves a cursor over all of them. */
import { type Signal, useSignal } from "@preact/signals";
import type { ComponentChildren, HTMLAttributes } from "preact";
import { useId, useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { touch } from "./appearance.ts";

const SPARE_ROWS = 8;

interface RowListProps<Row> {
  label: string;
  role: "tree" | "listbox";
  rows: readonly Row[];
  /** The key of the row that the keyboard acts on. */
  cursor: Signal<string | undefined>;
  onActivate(row: Row): void;
  /** Gives true if it used the key. */
  onKey?(event: KeyboardEvent, row: Row, element: Element): boolean;
  attributes?(row: Row): HTMLAttributes<HTMLDivElement>;
  children(row: Row): ComponentChildren;
}

export function RowList<Row extends { key: string }>(props: RowListProps<Row>) {
  const { rows } = props;
  const cursorKey = props.cursor.value;
  const cursor = useMemo(() => rows.findIndex((row) => row.key === cursorKey), [rows, cursorKey]);
  const id = useId();
  const ref = useRef<HTMLDivElement>(null);
  const port = useSignal({ top: 0, height: 0 });
  const rowPx = touch.value ? 44 : 26;

  function measure() {
    if (ref.current) port.value = { top: ref.current.scrollTop, height: ref.current.clientHeight };
  }
  useLayoutEffect(() => {
    const observer = new ResizeObserver(measure);
    observer.observe(ref.current as Element);
    return () => observer.disconnect();
  }, []);

  // Follows the cursor to another row, but not the same row as others come and go above it.
  const atCursor = rows[cursor];
  useLayoutEffect(() => {
    const list = ref.current;
    if (!list?.clientHeight || atCursor === undefined) return;
    list.scrollTop = Math.min(cursor * rowPx, Math.max(list.scrollTop, (cursor + 1) * rowPx - list.clientHeight));
    measure();
  }, [atCursor?.key, port.value.height > 0]);

  function onKeyDown(event: KeyboardEvent) {
    const page = Math.floor(port.value.height / rowPx);
    const moves: Record<string, number> = {
      ArrowDown: cursor + 1,
      ArrowUp: cursor - 1,
      PageDown: cursor + page,
      PageUp: cursor - page,
      Home: 0,
      End: rows.length,
    };
    const move = moves[event.key];
    if (move !== undefined) {
      props.cursor.value = rows[Math.max(0, Math.min(move, rows.length - 1))]?.key;
    } else if (atCursor === undefined) return;
    else if (event.key === "Enter" || event.key === " ") props.onActivate(atCursor);
    else if (!props.onKey?.(event, atCursor, document.getElementById(`${id}-${cursor}`) ?? (ref.current as Element))) {
      return;
    }
    event.preventDefault();
  }

  const last = Math.min(rows.length, Math.ceil((port.value.top + port.value.height) / rowPx) + SPARE_ROWS);
  const first = Math.max(0, Math.min(Math.floor(port.value.top / rowPx), last) - SPARE_ROWS);
  const container: HTMLAttributes<HTMLDivElement> = {
    role: props.role,
    tabIndex: 0,
    "aria-label": props.label,
    "aria-activedescendant": cursor >= first && cursor < last ? `${id}-${cursor}` : undefined,
    onScroll: measure,
    onKeyDown,
  };
  return (
    <div ref={ref} class="row-list" {...container}>
      <div style={{ height: `${rows.length * rowPx}px`, paddingTop: `${first * rowPx}px` }}>
        {rows.slice(first, last).map((row, offset) => {
          const index = first + offset;
          const item: HTMLAttributes<HTMLDivElement> = {
            role: props.role === "tree" ? "treeitem" : "option",
            "aria-selected": index === cursor,
            onClick() {
              props.cursor.value = row.key;
              props.onActivate(row);
            },
            ...props.attributes?.(row),
          };
          return (
            <div key={row.key} id={`${id}-${index}`} class="row" {...item}>
              {props.children(row)}
            </div>
          );
        })}
      </div>
    </div>
  );
}
