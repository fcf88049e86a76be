/** The small parts that every view is made of. */
import type { Signal } from "@preact/signals";
import type { LucideIcon } from "lucide-preact";
import { type ComponentChildren, toChildArray } from "preact";
import { useId } from "preact/hooks";

/** For text that is code or a name, which a phone must not improve. */
export const VERBATIM = { autocapitalize: "off", autocomplete: "off", autocorrect: "off", spellcheck: false } as const;

interface IconButtonProps {
  icon: LucideIcon;
  label: string;
  onClick(event: MouseEvent): void;
  pressed?: boolean;
  disabled?: boolean;
  tabIndex?: number;
}

export function IconButton({ icon: Icon, label, pressed, ...rest }: IconButtonProps) {
  return (
    <button type="button" class="icon-button" aria-label={label} title={label} aria-pressed={pressed} {...rest}>
      <Icon />
    </button>
  );
}

interface ButtonProps {
  onClick(): void;
  tone?: "primary" | "danger";
  disabled?: boolean;
  children: ComponentChildren;
}

export function Button(props: ButtonProps) {
  return (
    <button
      type="button"
      class={`button ${props.tone ?? ""}`}
      disabled={props.disabled}
      onClick={() => props.onClick()}
    >
      {props.children}
    </button>
  );
}

interface FieldProps {
  label: string;
  value: Signal<string>;
  hint?: ComponentChildren;
  secret?: boolean;
  onEdit?(text: string): void;
  /** When the user leaves the field after an edit. */
  onChange?(): void;
  required?: boolean;
  placeholder?: string;
  inputMode?: "url" | "numeric";
  pattern?: string;
  list?: string;
}

export function Field({ label, value, hint, secret, onEdit, ...rest }: FieldProps) {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <input
        {...VERBATIM}
        {...rest}
        type={(secret ? "password" : "text") as "text"}
        id={id}
        aria-describedby={hint ? `${id}-hint` : undefined}
        value={value.value}
        onInput={(event) => {
          value.value = event.currentTarget.value;
          onEdit?.(value.value);
        }}
      />
      {hint && (
        <p id={`${id}-hint`} class="muted small">
          {hint}
        </p>
      )}
    </div>
  );
}

export function Checkbox({ label, value }: { label: string; value: Signal<boolean> }) {
  return (
    <label class="checkbox">
      <input
        type="checkbox"
        checked={value.value}
        onChange={(event) => {
          value.value = event.currentTarget.checked;
        }}
      />
      {label}
    </label>
  );
}

export const Spinner = () => <span class="spinner" aria-hidden="true" />;

interface NoticeProps {
  tone: "error" | "warning";
  children: ComponentChildren;
  actions?: ComponentChildren;
}

/** The relay's messages put commands in backticks. */
function withCode(child: ComponentChildren): ComponentChildren {
  if (typeof child !== "string") return child;
  return child.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part));
}

export function Notice({ tone, children, actions }: NoticeProps) {
  return (
    <div class={`notice ${tone}`} role="alert">
      <p>{toChildArray(children).map(withCode)}</p>
      {actions && <div class="actions">{actions}</div>}
    </div>
  );
}

/** What a view shows in place of content. */
export function Empty({
  icon: Icon,
  title,
  children,
}: {
  icon?: LucideIcon;
  title: string;
  children?: ComponentChildren;
}) {
  return (
    <div class="empty">
      {Icon ? <Icon /> : <Spinner />}
      <p class="empty-title">{title}</p>
      {children}
    </div>
  );
}

/** `text` with the characters of each `[from, to)` marked. */
export function Marked({ text, ranges }: { text: string; ranges: readonly (readonly [number, number])[] }) {
  let at = 0;
  const parts = ranges.flatMap(([from, to]) => {
    const before = text.slice(at, from);
    at = to;
    return [before, <mark key={from}>{text.slice(from, to)}</mark>];
  });
  return (
    <>
      {parts}
      {text.slice(at)}
    </>
  );
}
