/** @internal A failure as the core reports it. */
export interface Failure {
  code: string;
  message: string;
  path?: string;
  spillPath?: string;
  lost?: boolean;
}

/** A failure with a stable code of the daemon, the relay or the client. `docs/troubleshooting.md` lists them. */
export class RemoteError extends Error {
  override readonly name = "RemoteError";
  readonly code: string;
  readonly path: string | undefined;
  /** The session failed, and not the request, which may or may not have run. */
  readonly lost: boolean;
  readonly fields: Readonly<Record<string, unknown>>;

  constructor(fields: { code: string; message: string; path?: string; lost?: boolean }, options?: ErrorOptions) {
    super(fields.message, options);
    this.code = fields.code;
    this.path = fields.path;
    this.lost = fields.lost === true;
    this.fields = fields;
  }
}

/** Whether a `RemoteError`, or the error of a call, says that the session was lost or could not be opened. */
export function isConnectionLost(error: unknown): boolean {
  const remote = error instanceof Error && !(error instanceof RemoteError) ? error.cause : error;
  return remote instanceof RemoteError && remote.lost;
}

/** @internal */
export function messageOf(thrown: unknown): string {
  const message = typeof thrown === "string" ? thrown : (thrown as { message?: unknown } | null)?.message;
  return typeof message === "string" ? message : "";
}

/** @internal For callbacks whose failure must not disturb the connection or other listeners. */
export function shielded(callback: () => unknown): void {
  try {
    Promise.resolve(callback()).catch(() => {});
  } catch {}
}
