/** The state behind the workbench, one object for each subject, which views reach through `useIde`. */
import { effect, signal, untracked } from "@preact/signals";
import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { FolderSession } from "../connect/session.ts";
import { Editors } from "../editor/editors.ts";
import { FileIndex } from "../files/file-index.ts";
import { Transfers } from "../files/transfers.ts";
import { Tree } from "../files/tree.ts";
import { Git } from "../git/git.ts";
import { Operations } from "../git/operations.ts";
import { Ports } from "../preview/ports.ts";
import { Previews } from "../preview/previews.ts";
import { Search } from "../search/search.ts";
import { Terminals } from "../terminal/terminals.ts";
import { Watcher } from "../workspace/watcher.ts";
import { Workspace } from "../workspace/workspace.ts";
import { Panes } from "./panes.ts";

export type Ide = Awaited<ReturnType<typeof createIde>>;

export async function createIde(session: FolderSession) {
  const workspace = new Workspace(session);
  const panes = new Panes();
  const tree = new Tree(workspace);
  const git = new Git(workspace);
  const editors = new Editors(workspace, panes);
  const terminals = new Terminals(workspace, panes);
  const transfers = new Transfers(workspace);
  await editors.restore();
  const watcher = new Watcher(workspace, [tree, editors, git]);

  effect(() => {
    const path = editors.document.value?.path;
    document.title = path ? `${workspace.label(path)} · ${workspace.name}` : `${workspace.name} · pi-env`;
    if (path) untracked(() => tree.reveal(path));
  });
  addEventListener("beforeunload", (event) => {
    if (editors.copies.atRisk || transfers.running.value.length > 0) event.preventDefault();
  });
  // A file dropped beside the tree would replace the page.
  for (const name of ["dragover", "drop"] as const) {
    addEventListener(name, (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault());
  }

  return {
    ...{ workspace, panes, tree, git, editors, terminals, transfers, watcher },
    gitOperations: new Operations(workspace, git, editors),
    search: new Search(workspace),
    ports: new Ports(workspace),
    previews: new Previews(workspace, panes),
    index: new FileIndex(workspace),
    /** Set by the agent's code, once that is loaded. */
    agentState: signal<"idle" | "working" | "asking">("idle"),
  };
}

export const IdeContext = createContext<Ide | undefined>(undefined);

export const useIde = () => useContext(IdeContext) as Ide;
