/** A row of closable tabs. They are plain buttons, because a tab role may not hold a second control. */
import { type LucideIcon, X } from "lucide-preact";
import { useEffect, useRef } from "preact/hooks";

export interface TabItem {
  key: string;
  name: string;
  title?: string;
  /** Tells it from another tab of the same name. */
  detail?: string;
  icon?: LucideIcon;
  active: boolean;
  unsaved?: boolean;
  select(): void;
  close(): void;
}

export function TabStrip({ label, tabs }: { label: string; tabs: TabItem[] }) {
  const ref = useRef<HTMLUListElement>(null);
  const active = tabs.find((tab) => tab.active)?.key;
  useEffect(() => {
    const list = ref.current as HTMLElement;
    const reveal = () => list.querySelector(".active")?.scrollIntoView({ inline: "nearest", block: "nearest" });
    const observer = new ResizeObserver(reveal);
    observer.observe(list);
    return () => observer.disconnect();
  }, [active]);

  return (
    <ul ref={ref} class="tab-strip" aria-label={label}>
      {tabs.map((tab) => (
        <li key={tab.key} class={tab.active ? "active" : undefined}>
          <button
            type="button"
            title={tab.title}
            aria-current={tab.active}
            onClick={tab.select}
            onAuxClick={(event) => event.button === 1 && tab.close()}
          >
            {tab.icon && <tab.icon />}
            <span class="clip">{tab.name}</span>
            {tab.detail && <span class="clip muted small">{tab.detail}</span>}
            {tab.unsaved && <span class="unsaved" role="img" aria-label="unsaved" />}
          </button>
          <button type="button" class="icon-button" aria-label={`Close ${tab.name}`} onClick={tab.close}>
            <X />
          </button>
        </li>
      ))}
    </ul>
  );
}
