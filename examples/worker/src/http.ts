/** Checking callers and their requests. */

const MIN_KEY_CHARS = 16;
const MAX_BODY_BYTES = 256 * 1024;

/** Becomes the response `{"error": message, "code": code}`. */
export class HttpError extends Error {
  constructor(
    readonly status: number,
    readonly code: string,
    message: string,
  ) {
    super(message);
  }

  toResponse(): Response {
    const headers: HeadersInit = this.status === 401 ? { "www-authenticate": "Bearer" } : {};
    return Response.json({ error: this.message, code: this.code }, { status: this.status, headers });
  }
}

/** A worker that was deployed without its secret lets nobody in. */
export async function authenticate(request: Request, key = ""): Promise<void> {
  if (key.length < MIN_KEY_CHARS) {
    throw new HttpError(503, "not_configured", `set the secret API_KEY to ${MIN_KEY_CHARS} or more random characters`);
  }
  const given = /^Bearer (.+)$/i.exec(request.headers.get("authorization") ?? "")?.[1] ?? "";
  // Digests have one length, so the time taken tells nothing about the key, not even how long it is.
  const digest = (text: string) => crypto.subtle.digest("SHA-256", new TextEncoder().encode(text));
  if (!crypto.subtle.timingSafeEqual(await digest(given), await digest(key))) {
    throw new HttpError(401, "unauthorized", "send the header Authorization: Bearer API_KEY");
  }
}

export async function readJson(request: Request): Promise<Record<string, unknown>> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of request.body ?? []) {
    size += chunk.length;
    if (size > MAX_BODY_BYTES) throw new HttpError(413, "too_large", `a body holds at most ${MAX_BODY_BYTES} bytes`);
    chunks.push(chunk);
  }
  const body = await new Response(new Blob(chunks)).json().catch(() => undefined);
  if (typeof body !== "object" || body === null) throw new HttpError(400, "invalid", "the body must be a JSON object");
  return body as Record<string, unknown>;
}
