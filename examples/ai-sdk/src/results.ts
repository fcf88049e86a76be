/** The env gives results, and the AI SDK expects values, `null` for a missing file, and exceptions. */

type Result<T> = { ok: true; value: T } | { ok: false; error: Error & { code: string } };

export async function orThrow<T>(call: Promise<Result<T>>): Promise<T> {
  const result = await call;
  if (result.ok) return result.value;
  throw result.error;
}

export async function orNull<T>(call: Promise<Result<T>>): Promise<T | null> {
  const result = await call;
  return !result.ok && result.error.code === "not_found" ? null : orThrow(call);
}
