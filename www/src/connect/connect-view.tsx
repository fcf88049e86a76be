/** The form, the wait and the question about a host key. */
import { useSignal } from "@preact/signals";
import { Field, Notice, Spinner } from "../ui/controls.tsx";
import "./connect.css";
import type { Entrance } from "./entrance.ts";
import { isSamePlace, readPastedLink, targetOf } from "./login.ts";
import { isPaired } from "./pairing.ts";
import { StoredDrafts } from "./stored-drafts.tsx";

export function ConnectView({ entrance }: { entrance: Entrance }) {
  const step = entrance.step.value;
  const { target } = entrance.login;
  const cancel = (
    <button type="button" class="button" onClick={() => entrance.cancel()}>
      Cancel
    </button>
  );
  return (
    <main class="connect">
      <div class="connect-card">
        <header>
          <img src="icon.svg" alt="" width="40" height="40" />
          <div>
            <h1>pi-env</h1>
            <p class="muted">Files, terminals and an agent on any ssh host</p>
          </div>
        </header>
        {step.kind === "form" && <LoginForm entrance={entrance} error={step.error} />}
        {step.kind === "connecting" && (
          <div class="stack">
            <p class="connect-wait" role="status">
              <Spinner /> Connecting to {target}…
            </p>
            {step.progress && <p class="muted">{step.progress}</p>}
            <div class="actions">{cancel}</div>
          </div>
        )}
        {step.kind === "hostKey" && (
          <div class="stack">
            <h2>Trust the host “{target}”?</h2>
            <p>The relay has not met this host before. Its key has the fingerprint:</p>
            <pre class="fingerprint">{step.fingerprints.join("\n")}</pre>
            <p class="muted">
              Compare it with what <code>ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub</code> prints on the host. If
              they differ, someone else may be answering.
            </p>
            <div class="actions">
              {cancel}
              <button type="button" class="button primary" onClick={step.trust}>
                Trust and connect
              </button>
            </div>
          </div>
        )}
        {(step.kind === "form" || step.kind === "connecting") && <StoredDrafts />}
      </div>
    </main>
  );
}

function LoginForm({ entrance, error }: { entrance: Entrance; error?: string }) {
  const url = useSignal(entrance.login.url);
  const token = useSignal(entrance.login.token);
  const target = useSignal(entrance.login.target);
  const cwd = useSignal(entrance.login.cwd);

  const typed = { url: url.value.trim(), token: token.value.trim(), target: target.value.trim(), cwd: cwd.value };
  const pairing = isSamePlace(typed, entrance.login) ? entrance.login.pairing : undefined;
  const needsToken = !pairing && !isPaired(typed);

  function submit(event: Event) {
    event.preventDefault();
    const withoutToken = { ...typed, pairing, asDevice: !pairing };
    void entrance.enter(typed.token ? (readPastedLink(typed.token) ?? typed) : withoutToken);
  }

  function fillIn(text: string) {
    const link = readPastedLink(text);
    target.value = link?.target ?? targetOf(text) ?? target.value;
    url.value = link?.url ?? url.value;
    cwd.value = link?.cwd ?? cwd.value;
  }

  return (
    <form class="stack" onSubmit={submit}>
      {error && <Notice tone="error">{error}</Notice>}
      <Field label="Relay" value={url} inputMode="url" required />
      <Field
        label="Token"
        value={token}
        secret
        required={needsToken}
        onEdit={(text) => fillIn(text.trim())}
        hint={
          needsToken ? (
            <>
              From <code>pi-env-relay token</code>; it is kept until this tab closes. Or paste a pairing link.
            </>
          ) : (
            "Leave this empty to connect as a paired device, or paste a new pairing link."
          )
        }
      />
      <Field label="Target" value={target} required hint="A name from the relay's config." />
      <Field label="Folder" value={cwd} placeholder="~" />
      <button type="submit" class="button primary">
        Connect
      </button>
      <p class="muted small">
        No relay yet? Run <code>pi-env-relay up</code> and open the link that it prints.
      </p>
    </form>
  );
}
