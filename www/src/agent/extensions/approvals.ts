/** The user's say before anything runs or changes. */
import type { Context } from "@earendil-works/chord/context";
import { defineDoc, defineExtension, defineSignal, hook, ToolTask } from "@earendil-works/pi-durable";
import type { ExecutionEnv } from "@earendil-works/pi-durable/env";
import { bool, obj } from "@earendil-works/pi-schema";
import { isWithin, parentOf, relativeTo, withSlashes } from "../../workspace/paths.ts";
import type { Workspace } from "../../workspace/workspace.ts";
import { asksFirst } from "../model/settings.ts";
import { pathOfCall } from "../tool-arguments.ts";

export const Decision = defineSignal({ name: "ide.decision", version: 1, schema: obj({ allow: bool() }) });
export const DECISION_KEY = "decision";

/** What the user has allowed for the rest of the conversation, on whichever device it goes on. */
export const Allowed = defineDoc<{ edits: boolean }>({
  kind: "ide.allowed",
  version: 1,
  scope: "conversation",
  history: "latest",
  fork: "initial",
  initial: () => ({ edits: false }),
  checkpointWhen: () => true,
});

const HARMLESS_TOOLS = ["read", "search", "terminal_output"];
export const EDITING_TOOLS = ["write", "edit"];

/** A call waits as a parked task, so the question is still there after a reload. Installing this again wakes it. */
export const approvals = (workspace: Workspace) =>
  defineExtension({
    name: "ide.approvals",
    hooks: [
      hook(ToolTask, {
        async beforeTool(call, api, context) {
          if (HARMLESS_TOOLS.includes(call.name)) return undefined;
          const answer = await api.readSignal(Decision, DECISION_KEY, context);
          if (answer?.kind === "value")
            return answer.value.allow ? undefined : { block: "The user declined this call." };
          if (!asksFirst.value) return undefined;
          const mayEdit =
            EDITING_TOOLS.includes(call.name) && (await api.snapshot(Allowed, api.conversationId, context))?.edits;
          if (mayEdit && (await isProjectFile(workspace, pathOfCall(call), context))) return undefined;
          return { sleep: { signals: [Decision.key(DECISION_KEY)] } };
        },
      }),
    ],
  });

/** A file outside the folder, such as `.bashrc`, or one of git's hooks, would be a way to run a command unasked. */
async function isProjectFile({ env, root, session }: Workspace, path: string, context: Context): Promise<boolean> {
  const absolute = await env.absolutePath(path, context);
  if (!absolute.ok) return false;
  const spelled = withSlashes(absolute.value, session.windows);
  const real = await env.canonicalPath(await nearestExisting(env, spelled, context), context);
  const isInside = (found: string) => isWithin(found, root) && !/(^|\/)\.git(\/|$)/i.test(relativeTo(root, found));
  return real.ok && isInside(spelled) && isInside(withSlashes(real.value, session.windows));
}

/** A link that leads nowhere counts as existing, since a write would follow it. */
async function nearestExisting(env: ExecutionEnv, path: string, context: Context): Promise<string> {
  const info = await env.fileInfo(path, context);
  const isMissing = !info.ok && info.error.code === "not_found" && parentOf(path) !== path;
  return isMissing ? nearestExisting(env, parentOf(path), context) : path;
}
