/** Says why the page is not connected, and offers the way back. */
import { useEffect } from "preact/hooks";
import { Button, Notice } from "../ui/controls.tsx";
import { explain, isUnreachable } from "../workspace/errors.ts";
import { type Ide, useIde } from "./ide.ts";

const RETRY_MS = 3000;
const REFUSED = ["expired", "revoked", "unauthorized", "forbidden"];

export function ConnectionNotice() {
  const ide = useIde();
  const { session, link } = ide.workspace;
  const refusal = session.tokens.refusal.value;
  const reason = link.value.status === "idle" ? link.value.reason : undefined;
  const isRefused = REFUSED.includes(reason?.code ?? "");
  const { asDevice } = session.login;
  // A paired device can get a new token by itself.
  const retries = !refusal && (reason?.code === "lost" || isUnreachable(reason) || (asDevice && isRefused));
  useEffect(() => {
    const timer = retries && reason ? setTimeout(() => reconnect(ide), RETRY_MS) : undefined;
    return () => clearTimeout(timer);
  }, [ide, retries, reason]);

  if (!refusal && !reason) return null;
  const needsAccess = refusal !== undefined || isRefused;
  const actions = (
    <Button tone="primary" onClick={needsAccess ? () => session.askForToken() : () => reconnect(ide)}>
      {!needsAccess ? "Reconnect" : asDevice ? "Enter a new link" : "Enter a new token"}
    </Button>
  );
  return (
    <Notice tone="error" actions={actions}>
      {explain(refusal ?? reason)} Unsaved text is kept.
    </Notice>
  );
}

/** A failure comes back as the link's state. */
function reconnect({ workspace, watcher }: Ide): void {
  workspace.session.connection.info().then(
    () => watcher.refresh(),
    () => {},
  );
}
