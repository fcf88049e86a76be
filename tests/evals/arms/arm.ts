import type { ExecutionEnv } from "@earendil-works/pi-durable/env";

/** An env whose files and commands are those of a sandbox. Disposing of it ends every process there. */
export interface OpenArm extends AsyncDisposable {
  env: ExecutionEnv;
  /** Told of each tool call before it runs. */
  beforeTool?(): void;
  reconnects?(): number;
}
