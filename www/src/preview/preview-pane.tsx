/** The pane with the list of ports or one app in a frame, and the title bar's shortcuts to ports that have started. */
import { ArrowLeft, ExternalLink, Globe, RefreshCw, X } from "lucide-preact";
import type { ListeningPort } from "pi-env-web";
import { useIde } from "../shell/ide.ts";
import { phone } from "../ui/appearance.ts";
import { Button, Empty, IconButton, Notice } from "../ui/controls.tsx";
import type { Shown } from "./previews.ts";
import "./preview.css";

/** All but `allow-top-navigation`, with which an app could replace the IDE. Its own origin is not the IDE's. */
const SANDBOX =
  "allow-scripts allow-same-origin allow-forms allow-modals allow-downloads allow-pointer-lock allow-popups " +
  "allow-popups-to-escape-sandbox";

export function PreviewPane() {
  const { previews, panes } = useIde();
  const shown = previews.shown.value;
  return (
    <>
      <div class="bar preview-bar">
        {shown && <IconButton icon={ArrowLeft} label="All ports" onClick={() => previews.showList()} />}
        <span class="view-title clip grow">{shown ? `localhost:${shown.port}` : "Ports"}</span>
        {shown && <IconButton icon={RefreshCw} label="Reload preview" onClick={() => previews.showInPane(shown)} />}
        {shown && <IconButton icon={ExternalLink} label="Open in a tab" onClick={() => previews.showInTab(shown)} />}
        {!phone.value && <IconButton icon={X} label="Close preview" onClick={() => panes.toggle("preview")} />}
      </div>
      {shown ? <App shown={shown} /> : <PortList />}
    </>
  );
}

function App({ shown }: { shown: Shown }) {
  const { previews } = useIde();
  if (shown.error) {
    return (
      <Notice tone="error" actions={<Button onClick={() => previews.showInPane(shown)}>Try again</Button>}>
        {shown.error}
      </Notice>
    );
  }
  if (!shown.url) return <Empty title="Opening…" />;
  return (
    <iframe
      key={shown.url}
      class="preview-frame"
      title={`App on port ${shown.port}`}
      src={shown.url}
      sandbox={SANDBOX}
      allow="clipboard-write; fullscreen"
    />
  );
}

function PortList() {
  const { ports } = useIde();
  const [all, error] = [ports.all.value, ports.error.value];
  if (!all && error) return <Notice tone="warning">{error}</Notice>;
  if (!all) return <Empty title="Looking for ports…" />;
  if (all.length === 0) {
    return (
      <Empty icon={Globe} title="No port is listening">
        <p>Start your app in the terminal, and it shows up here.</p>
      </Empty>
    );
  }
  return (
    <ul class="port-list" aria-label="Listening ports">
      {all.map((each) => (
        <li key={each.port}>
          <PortButtons {...each} />
        </li>
      ))}
    </ul>
  );
}

/** The ports that started last, each one tap away. */
export function StartedPorts() {
  const { ports } = useIde();
  const newest = ports.started.value.slice(0, phone.value ? 1 : 2);
  return (
    <div class="started-ports" aria-live="polite">
      {newest.map(({ port }) => (
        <div key={port} class="started-port">
          <PortButtons port={port} />
        </div>
      ))}
    </div>
  );
}

function PortButtons({ port, name }: Pick<ListeningPort, "port" | "name">) {
  const { previews } = useIde();
  const [page, label] = [{ port, path: "/" }, `Preview port ${port}`];
  return (
    <>
      <button type="button" class="port" aria-label={label} title={label} onClick={() => previews.showInPane(page)}>
        <Globe /> {port} {name && <span class="muted clip">{name}</span>}
      </button>
      <IconButton icon={ExternalLink} label={`Open port ${port} in a tab`} onClick={() => previews.showInTab(page)} />
    </>
  );
}
