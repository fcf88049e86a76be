/** A menu: beside what opened it, or on a phone a sheet within reach of the thumb. */
import type { LucideIcon } from "lucide-preact";
import { useEffect, useRef } from "preact/hooks";
import { phone } from "./appearance.ts";
import { showDialog } from "./dialog.tsx";

export interface MenuItem {
  label: string;
  icon: LucideIcon;
  run(): unknown;
  keys?: string;
  danger?: boolean;
}

interface Point {
  x: number;
  y: number;
}

export function below(element: EventTarget | null): Point {
  const box = (element as Element).getBoundingClientRect();
  return { x: box.left, y: box.bottom + 2 };
}

export async function showMenu(title: string, at: Point, items: MenuItem[]): Promise<void> {
  const chosen = await showDialog<MenuItem>(title, (close) => <Menu {...{ title, at, items, close }} />, "menu");
  chosen?.run();
}

function Menu(props: { title: string; at: Point; items: MenuItem[]; close(item: MenuItem): void }) {
  const ref = useRef<HTMLDivElement>(null);
  useEffect(() => {
    const dialog = ref.current?.parentElement;
    if (!dialog || phone.peek()) return;
    dialog.style.left = `${Math.max(8, Math.min(props.at.x, innerWidth - dialog.offsetWidth - 8))}px`;
    dialog.style.top = `${Math.max(8, Math.min(props.at.y, innerHeight - dialog.offsetHeight - 8))}px`;
    dialog.style.opacity = "1";
  }, [props.at]);

  function onKeyDown(event: KeyboardEvent) {
    const buttons = [...(ref.current?.querySelectorAll("button") ?? [])];
    const now = buttons.indexOf(document.activeElement as HTMLButtonElement);
    const next = { ArrowDown: now + 1, ArrowUp: now - 1, Home: 0, End: -1 }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    buttons.at(next % buttons.length)?.focus();
  }

  return (
    <>
      <p class="menu-title clip">{props.title}</p>
      <div ref={ref} role="menu" aria-label={props.title} onKeyDown={onKeyDown}>
        {props.items.map((item) => (
          <button
            key={item.label}
            type="button"
            role="menuitem"
            class={item.danger ? "error-text" : undefined}
            onClick={() => props.close(item)}
          >
            <item.icon />
            <span class="grow">{item.label}</span>
            {item.keys && <kbd>{item.keys}</kbd>}
          </button>
        ))}
      </div>
    </>
  );
}
