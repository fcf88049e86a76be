/** Shows the way in until a session is open, and then the workbench. */
import { useEffect, useState } from "preact/hooks";
import { ConnectView } from "./connect/connect-view.tsx";
import { Entrance } from "./connect/entrance.ts";
import { Dialogs } from "./ui/dialog.tsx";
import { lazy } from "./ui/lazy.tsx";
import { Toasts } from "./ui/toast.tsx";

const Workbench = lazy(async () => (await import("./shell/workbench.tsx")).Workbench);

export function App() {
  const [entrance] = useState(() => new Entrance());
  // The workbench downloads while ssh logs in.
  useEffect(Workbench.preload, []);
  const step = entrance.step.value;
  return (
    <>
      {step.kind === "open" ? <Workbench session={step.session} /> : <ConnectView entrance={entrance} />}
      <Dialogs />
      <Toasts />
    </>
  );
}
