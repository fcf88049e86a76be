/** Turns the package's failures into sentences. */
import type { Result } from "@earendil-works/pi-durable/env";
import { isConnectionLost } from "pi-env-web";

/** The value of a call; its error is thrown. */
export async function unwrap<T>(call: Promise<Result<T, Error>>): Promise<T> {
  const result = await call;
  if (result.ok) return result.value;
  throw result.error;
}

export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && "code" in error && typeof error.code === "string" ? error.code : undefined;
}

/** System errors, whose own messages are terse. Most of the relay's already give the cause and the fix. */
const SYSTEM_ERRORS: Record<string, string> = {
  ENOENT: "It does not exist.",
  ENOTDIR: "A part of its path is not a folder.",
  EISDIR: "It is a folder.",
  EEXIST: "That name is taken.",
  EACCES: "Permission denied. Check the file's mode and the token's grants.",
  ENOSPC: "The host's disk is full. Free some space and try again.",
  EROFS: "The file system is read-only.",
  ENAMETOOLONG: "The name is too long.",
};

const UNREACHABLE = "The relay cannot be reached. Check the network, and that the relay and its tunnel are running.";

/** Failures of the connection, whose own messages are written for programmers. */
const CONNECTION_ERRORS: Record<string, string> = {
  unreachable: UNREACHABLE,
  token_failed: UNREACHABLE,
  lost: "The connection was lost: the relay was restarted, or was out of reach for too long.",
  evicted: "Another tab has taken over this tab's connection.",
  expired: "The token has expired. Get a new one.",
  unauthorized:
    "The relay does not accept this token. If you have restarted pi-env-relay up, open the new link that it printed.",
  revoked: "This access has been revoked. Get a new token or pairing link.",
  closed: "The page has disconnected.",
};

/** A paired device asks the relay for a token before it dials, so that is where it notices. */
export const isUnreachable = (error: unknown) => ["unreachable", "token_failed"].includes(codeOf(error) ?? "");

export function explain(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  const code = codeOf(error.cause) ?? codeOf(error) ?? "";
  const known = SYSTEM_ERRORS[code] ?? CONNECTION_ERRORS[code];
  if (known) return known;
  const text = error.message.trim();
  const sentence = text.replace(/^[a-z]+(?= )/, (word) => (/^(ssh|git|rg|grep)$/.test(word) ? word : capital(word)));
  return /[.!?]$/.test(sentence) ? sentence : `${sentence}.`;
}

/** For a change, which a lost session leaves in doubt. */
export function explainChange(error: unknown): string {
  const lost = error instanceof Error && isConnectionLost(error);
  return lost
    ? "The connection was lost before the host answered, so it may or may not have happened."
    : explain(error);
}

const capital = (word: string) => word.charAt(0).toUpperCase() + word.slice(1);
