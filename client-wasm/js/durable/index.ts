/** `pi-env-web/durable`: a `bash` tool whose commands survive the harness, and a storage that survives the client. */
import { defineExtension, type Extension } from "@earendil-works/pi-durable";
import { durableBashTool } from "./bash.js";
import { JobCleanup, stopOnAbort } from "./cleanup.js";

export { type HostStorage, type HostStorageOptions, openHostStorage } from "./host-storage.js";

/**
 * Install it after `CodingTools`, whose `bash` it replaces. Each call runs as a job on the host of the conversation's
 * `RemoteExecutionEnv`, so a harness that is opened again picks the same command up and gets its real result.
 */
export const DurableBash: Extension = defineExtension({
  name: "durable-bash",
  tools: [durableBashTool()],
  hooks: [stopOnAbort],
  tasks: [JobCleanup],
});
