/** A text field over a list of choices, as in quick open. */
import { type Signal, useSignal } from "@preact/signals";
import { X } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { IconButton, VERBATIM } from "./controls.tsx";

export interface Choice {
  key: string;
  content: ComponentChildren;
  pick(): void;
}

interface PickerProps {
  label: string;
  placeholder?: string;
  query: Signal<string>;
  choices: Choice[];
  /** Shown under the list. */
  note?: string;
  /** Whether better choices may be on their way. Enter then waits for them. */
  pending?: boolean;
  close(): void;
}

export function Picker({ label, placeholder, query, choices, note, pending, close }: PickerProps) {
  const moved = useSignal({ query: "", index: 0 });
  const index = moved.value.query === query.value ? Math.min(moved.value.index, choices.length - 1) : 0;
  useEffect(() => {
    document.getElementById(`choice-${index}`)?.scrollIntoView({ block: "nearest" });
  }, [index]);

  /** The query for which Enter was pressed too early. */
  const entered = useSignal<string>();
  useEffect(() => {
    if (pending || entered.value !== query.value) return;
    entered.value = undefined;
    choices[0]?.pick();
  });

  function onKeyDown(event: KeyboardEvent) {
    if (event.isComposing) return;
    const step = { ArrowDown: 1, ArrowUp: choices.length - 1 }[event.key];
    if (step !== undefined) moved.value = { query: query.value, index: (index + step) % choices.length || 0 };
    else if (event.key === "Enter" && pending) entered.value = query.value;
    else if (event.key === "Enter") choices[Math.max(index, 0)]?.pick();
    else return;
    event.preventDefault();
  }

  return (
    <>
      <div class="picker-input">
        <input
          {...VERBATIM}
          type="text"
          role="combobox"
          aria-label={label}
          aria-expanded={choices.length > 0}
          aria-controls="choices"
          aria-activedescendant={choices.length > 0 ? `choice-${Math.max(index, 0)}` : undefined}
          enterkeyhint="go"
          placeholder={placeholder}
          value={query.value}
          onInput={(event) => {
            query.value = event.currentTarget.value;
          }}
          onKeyDown={onKeyDown}
        />
        <IconButton icon={X} label="Close" onClick={() => close()} />
      </div>
      <div id="choices" role="listbox" aria-label={label} hidden={choices.length === 0}>
        {choices.map((choice, at) => (
          <button
            key={choice.key}
            id={`choice-${at}`}
            type="button"
            role="option"
            class="row"
            tabIndex={-1}
            aria-selected={at === Math.max(index, 0)}
            // Keeps the focus, and a phone's keyboard, in the field.
            onMouseDown={(event) => event.preventDefault()}
            onClick={choice.pick}
          >
            {choice.content}
          </button>
        ))}
      </div>
      {note && (
        <p class="picker-note muted small" role="status">
          {note}
        </p>
      )}
    </>
  );
}
