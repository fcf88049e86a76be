/** The public surface of pi-env-web. `docs/api.md` describes it. */
export { type Connection, connect, type HostInfo, nodePlatform } from "./connection.js";
export type { CallContext } from "./context.js";
export { RemoteExecutionEnv, type RemoteExecutionEnvOptions, type SaveOptions } from "./env.js";
export { isConnectionLost, RemoteError } from "./errors.js";
export { acceptHostKey, forgetHostKey, scanHostKey } from "./host-keys.js";
export type { FollowOptions, Job, JobEnd, JobInfo, JobOptions, JobOutput } from "./job-types.js";
export { getJob, listJobs, startJob } from "./jobs.js";
export type { ConnectionState, ConnectionStats, ConnectOptions, SocketLike } from "./options.js";
export {
  type ExposePortOptions,
  exposePort,
  listPorts,
  type OpenPortOptions,
  openPort,
  type RemotePort,
} from "./ports.js";
export {
  attachTerminal,
  listTerminals,
  openProcess,
  openTerminal,
  type ProcessOptions,
  type RemoteProcess,
  type RemoteTerminal,
  type TerminalOptions,
} from "./programs.js";
export type {
  HostKeyScan,
  KeptTerminal,
  ListeningPort,
  PreviewLink,
  SaveResult,
  TerminalForeground,
} from "./result-types.js";
export { type SearchMatch, type SearchOptions, type SearchResult, searchFiles } from "./search.js";
export { envTelemetrySchema } from "./telemetry.js";
