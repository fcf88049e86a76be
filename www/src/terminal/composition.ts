/**
 * Text that an input method is still composing, which on Android is every word. xterm.js sends it only once it is
 * complete, so a key of the key row would overtake it.
 */
export class Composition {
  private text = "";

  /** `field` is the one in which xterm.js takes keys. `onUpdate` is called when the text has changed. */
  constructor(
    private readonly field: HTMLTextAreaElement,
    onUpdate: () => void,
  ) {
    field.addEventListener("compositionupdate", ({ data }) => {
      this.text = data;
      // The browser has yet to put the text into the field.
      setTimeout(onUpdate);
    });
    field.addEventListener("compositionend", () => {
      this.text = "";
    });
  }

  /** Ends the composition, and gives its text for the caller to send. */
  take(): string {
    const { field, text } = this;
    if (text === "") return "";
    this.text = "";
    // Only losing the focus makes an input method let go. xterm.js reads the field a moment later, and must find nothing.
    field.blur();
    field.value = "";
    field.focus({ preventScroll: true });
    return text;
  }
}
