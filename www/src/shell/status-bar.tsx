/** The state of the link, and of the open file. */
import { GitBranch } from "lucide-preact";
import { duration } from "../ui/format.ts";
import { useIde } from "./ide.ts";

const STATES = {
  connected: "Connected",
  connecting: "Connecting…",
  reconnecting: "Reconnecting…",
  idle: "Disconnected",
  closed: "Disconnected",
};

export function StatusBar() {
  const { workspace, git } = useIde();
  const status = workspace.session.tokens.refusal.value ? "idle" : workspace.link.value.status;
  const repository = git.status.value;
  return (
    <footer class={`status-bar ${status}`}>
      <span class="link-state" role="status">
        {STATES[status]}
      </span>
      {status === "connected" && <RoundTrip />}
      {status === "reconnecting" && <span class="clip">You can keep typing.</span>}
      {status === "connected" && repository.kind === "ready" && (
        <span class="branch">
          <GitBranch /> <span class="clip">{repository.branch}</span>
        </span>
      )}
      <span class="grow" />
      <FileStatus />
    </footer>
  );
}

function RoundTrip() {
  const { ms } = useIde().workspace.roundTrip;
  return ms.value === undefined ? null : <span title="Round trip">{duration(ms.value)}</span>;
}

function FileStatus() {
  const { editors, panes } = useIde();
  const document = editors.document.value;
  const [buffer, format] = [document?.buffer.value, document?.copy.base.value?.format];
  if (!buffer || !format || !panes.shows("editor")) return null;
  const { doc, selection } = buffer.state.value;
  const line = doc.lineAt(selection.main.head);
  return (
    <>
      <span>
        Ln {line.number}, Col {selection.main.head - line.from + 1}
      </span>
      <span class="wide-only">{format.bom ? "UTF-8 with BOM" : "UTF-8"}</span>
      <span class="wide-only">{format.ends === "Mixed" ? "Mixed line ends" : format.ends}</span>
      <span class="wide-only">{buffer.language.value}</span>
    </>
  );
}
