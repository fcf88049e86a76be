/** The letter for a file's status, or a dot for a folder with changes in it. */
import "./git.css";
import { type Change, STATUS_NAMES } from "./status.ts";

export function GitMark({ status, folder }: { status: Change["status"]; folder?: boolean }) {
  const name = STATUS_NAMES[status];
  return (
    <span
      class={`git-mark git-${status}`}
      role="img"
      aria-label={name}
      title={name}
      data-mark={folder ? "•" : status}
    />
  );
}
