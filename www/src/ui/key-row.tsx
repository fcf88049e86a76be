/** The keys that a phone's keyboard lacks. */
import type { LucideIcon } from "lucide-preact";
import { touch } from "./appearance.ts";

export interface Key {
  label: string;
  icon?: LucideIcon;
  pressed?: boolean;
  press(): unknown;
}

export function KeyRow({ label, keys }: { label: string; keys: Key[] }) {
  if (!touch.value) return null;
  return (
    <div class="key-row" role="toolbar" aria-label={label}>
      {keys.map((key) => (
        <button
          key={key.label}
          type="button"
          aria-label={key.label}
          aria-pressed={key.pressed}
          // Taking the focus would put the keyboard away.
          onMouseDown={(event) => event.preventDefault()}
          onClick={key.press}
        >
          {key.icon ? <key.icon /> : key.label}
        </button>
      ))}
    </div>
  );
}
