/** The terminals' screens, of which one shows, and the key row. */
import { useSignal } from "@preact/signals";
import { ArrowDown, ArrowLeft, ArrowRight, ArrowUp, ClipboardPaste, Copy, SquareTerminal } from "lucide-preact";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { copyText } from "../files/actions.ts";
import { useIde } from "../shell/ide.ts";
import { Button, Empty, Notice } from "../ui/controls.tsx";
import { type Key, KeyRow } from "../ui/key-row.tsx";
import { toast } from "../ui/toast.tsx";
import { Screen } from "./screen.ts";
import type { Shell } from "./shell.ts";
import "./terminal.css";

export function TerminalView() {
  const { terminals, workspace } = useIde();
  const all = terminals.all.value;
  const listed = all !== undefined;
  useEffect(() => {
    if (listed && terminals.all.peek()?.length === 0) terminals.start(workspace.root);
  }, [terminals, workspace, listed]);

  if (!all) return <Empty title="Looking for terminals…" />;
  if (all.length === 0) {
    return (
      <Empty icon={SquareTerminal} title="No terminal is open">
        <Button onClick={() => terminals.add()}>Open one</Button>
      </Empty>
    );
  }
  return (
    <div class="terminals">
      {all.map((shell) => (
        <ShellView key={shell.name} shell={shell} active={shell === terminals.active} />
      ))}
    </div>
  );
}

function ShellView({ shell, active }: { shell: Shell; active: boolean }) {
  const { terminals, previews } = useIde();
  const host = useRef<HTMLDivElement>(null);
  const screen = useSignal<Screen>();
  useLayoutEffect(() => {
    const made = new Screen(host.current as HTMLElement, shell, (link, event) => previews.follow(link, event));
    screen.value = made;
    return () => made.dispose();
  }, [shell, screen, previews]);

  const focus = active && terminals.wantsFocus.value && screen.value?.ready.value;
  useEffect(() => {
    if (!focus) return;
    screen.value?.focus();
    terminals.wantsFocus.value = false;
  }, [focus, screen, terminals]);

  const isForeign = screen.value?.size.isForeign.value;
  return (
    <div class={`column shell ${active ? "active" : ""}`} data-full-screen={screen.value?.isFullScreen.value}>
      <div ref={host} class={`terminal-host ${isForeign ? "foreign" : ""}`} />
      {isForeign && (
        <div class="foreign-size">
          <span>Sized for another device</span>
          <Button onClick={() => screen.value?.takeSize()}>Fit to this one</Button>
        </div>
      )}
      {shell.paused.value && <Notice tone="warning">{shell.paused.value}</Notice>}
      {shell.ended.value && (
        <Notice tone="warning" actions={<Button onClick={() => terminals.restart(shell)}>Start again</Button>}>
          {shell.ended.value}
        </Notice>
      )}
      {screen.value && <KeyRow label="Terminal keys" keys={keysOf(screen.value)} />}
    </div>
  );
}

function keysOf(screen: Screen): Key[] {
  const paste = async () => {
    try {
      screen.paste(await navigator.clipboard.readText());
    } catch {
      toast("The browser does not let this page read the clipboard.");
    }
  };
  return [
    { label: "Esc", press: () => screen.press("\x1b") },
    { label: "Tab", press: () => screen.press("\t") },
    { label: "Ctrl", pressed: screen.control.value, press: () => screen.toggleControl() },
    { label: "Left", icon: ArrowLeft, press: () => screen.arrow("D") },
    { label: "Down", icon: ArrowDown, press: () => screen.arrow("B") },
    { label: "Up", icon: ArrowUp, press: () => screen.arrow("A") },
    { label: "Right", icon: ArrowRight, press: () => screen.arrow("C") },
    { label: "^C", press: () => screen.press("\x03") },
    ...[..."-/|~"].map((symbol) => ({ label: symbol, press: () => screen.press(symbol) })),
    { label: "Paste", icon: ClipboardPaste, press: paste },
    { label: "Copy the screen", icon: Copy, press: () => copyText(screen.text()) },
  ];
}
