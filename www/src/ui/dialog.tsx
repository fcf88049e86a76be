/** Modal dialogs, on the browser's own element, which keeps focus inside and gives it back. */
import { signal, useSignal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { Button, Field } from "./controls.tsx";
import "./dialog.css";

interface Shown {
  id: number;
  label: string;
  kind: "box" | "picker" | "menu";
  content: ComponentChildren;
  dismiss(): void;
}

const shown = signal<Shown[]>([]);
let serial = 0;

/** Resolves with what `render` passes to `close`, or with undefined if the user backs out. */
export function showDialog<T>(
  label: string,
  render: (close: (value?: T) => void) => ComponentChildren,
  kind: Shown["kind"] = "box",
): Promise<T | undefined> {
  return new Promise((resolve) => {
    const id = ++serial;
    const close = (value?: T) => {
      // Closed before the caller goes on, so that the focus it sets is not taken back.
      document.querySelector<HTMLDialogElement>(`#dialog-${id}`)?.close();
      shown.value = shown.value.filter((other) => other.id !== id);
      resolve(value);
    };
    shown.value = [...shown.value, { id, label, kind, content: render(close), dismiss: () => close() }];
  });
}

export const dialogIsOpen = () => shown.peek().length > 0;

export function Dialogs() {
  return (
    <>
      {shown.value.map((dialog) => (
        <Dialog key={dialog.id} dialog={dialog} />
      ))}
    </>
  );
}

function Dialog({ dialog }: { dialog: Shown }) {
  const ref = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => ref.current?.showModal(), []);
  return (
    // biome-ignore lint/a11y/useKeyWithClickEvents: the click is on the backdrop, and Escape does the same.
    <dialog
      ref={ref}
      id={`dialog-${dialog.id}`}
      class={dialog.kind}
      aria-label={dialog.label}
      onClose={dialog.dismiss}
      onClick={(event) => dialog.kind !== "box" && event.target === ref.current && dialog.dismiss()}
    >
      {dialog.kind === "box" && <h2>{dialog.label}</h2>}
      {dialog.content}
    </dialog>
  );
}

/** Asks a question, and gives the label of the chosen answer. Cancel has the focus. */
export function choose<const Label extends string>(
  title: string,
  text: string,
  answers: { label: Label; tone?: "primary" | "danger" }[],
): Promise<Label | undefined> {
  return showDialog<Label>(title, (close) => (
    <div class="stack">
      <p>{text}</p>
      <div class="actions">
        <Button onClick={close}>Cancel</Button>
        {answers.map(({ label, tone }) => (
          <Button key={label} tone={tone} onClick={() => close(label)}>
            {label}
          </Button>
        ))}
      </div>
    </div>
  ));
}

/** Asks before something that cannot be undone. */
export async function confirm(title: string, text: string, label: string): Promise<boolean> {
  return (await choose(title, text, [{ label, tone: "danger" }])) !== undefined;
}

interface NameQuestion {
  title: string;
  action: string;
  initial?: string;
  hint?: string;
  /** Acts on the name. A sentence that it gives is shown, and the dialog stays for another try. */
  submit(name: string): Promise<string | undefined>;
}

export async function askName(question: NameQuestion): Promise<void> {
  await showDialog(question.title, (close) => <NameForm {...question} close={close} />);
}

function NameForm({ action, initial = "", hint, submit, close }: NameQuestion & { close(): void }) {
  const name = useSignal(initial);
  const problem = useSignal<string>();
  const busy = useSignal(false);
  const form = useRef<HTMLFormElement>(null);
  useLayoutEffect(() => {
    const extension = initial.lastIndexOf(".");
    form.current?.querySelector("input")?.setSelectionRange(0, extension > 0 ? extension : initial.length);
  }, [initial]);

  async function onSubmit(event: Event) {
    event.preventDefault();
    busy.value = true;
    problem.value = await submit(name.value);
    busy.value = false;
    if (problem.value === undefined) close();
  }

  return (
    <form ref={form} class="stack" onSubmit={onSubmit}>
      <Field label="Name" value={name} hint={hint} required />
      {problem.value && (
        <p class="error-text" role="alert">
          {problem.value}
        </p>
      )}
      <div class="actions">
        <Button onClick={close}>Cancel</Button>
        <button type="submit" class="button primary" disabled={busy.value}>
          {action}
        </button>
      </div>
    </form>
  );
}
