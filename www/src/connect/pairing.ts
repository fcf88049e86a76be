/** This browser as a paired device: it trades a pairing link for a credential, and the credential for short tokens. */
import { Credentials, type Login } from "../storage/formats.ts";
import { load, store } from "../storage/stored.ts";
import { httpBase, ownRelay, relayKey } from "./address.ts";

const REQUEST_LIMIT_MS = 20_000;

type Place = Pick<Login, "url" | "target">;

/** The relay's answer to a request that it has refused, or `unreachable`. */
export class PairingError extends Error {
  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

const keyOf = ({ url, target }: Place) => JSON.stringify([relayKey(url), target]);
const credentials = () => load("localStorage", "credentials", Credentials) ?? {};

export const isPaired = (place: Place) => keyOf(place) in credentials();

/** The page makes up the credential, so that it can repeat a request whose answer was lost. */
export function newCredential(): string {
  return Array.from(crypto.getRandomValues(new Uint8Array(32)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export async function redeem(place: Place, link: NonNullable<Login["pairing"]>): Promise<void> {
  await post(place, "redeem", { ...link, name: describeBrowser() });
  const earlier = credentials()[keyOf(place)];
  store("localStorage", "credentials", { ...credentials(), [keyOf(place)]: link.credential });
  if (credentials()[keyOf(place)] !== link.credential) {
    throw new Error("This browser stores nothing for this page, so it cannot stay paired. Allow site data for it.");
  }
  // The earlier pairing would otherwise stay in the relay's list for a month.
  if (earlier && earlier !== link.credential) void post(place, "leave", { credential: earlier }).catch(() => {});
}

/** A new token each time, since one from before a restart of `up` is no longer good. */
export async function deviceToken(place: Place): Promise<string> {
  const credential = credentials()[keyOf(place)] ?? "";
  return (await post<{ token: string }>(place, "token", { credential })).token;
}

/** Tells the relay to forget this device. If it is out of reach, it does so after 30 days. */
export async function unpair(place: Place): Promise<void> {
  const credential = credentials()[keyOf(place)];
  if (credential) await post(place, "leave", { credential }).catch(() => {});
}

/** A link that pairs another device and opens `cwd`, or undefined if no other device can reach the relay. */
export async function pairingLink(place: Place, token: string, cwd: string): Promise<string | undefined> {
  const { code, publicUrl } = await post<{ code: string; publicUrl: string | null }>(place, "new", { token });
  const relay = httpBase(publicUrl ?? place.url).href;
  const isServedByRelay = relayKey(place.url) === relayKey(ownRelay());
  const page = isServedByRelay ? relay : ownRelay();
  if (!publicUrl && (isLoopback(relay) || isLoopback(page))) return undefined;
  const fields = new URLSearchParams({ pair: code, target: place.target, cwd });
  if (!isServedByRelay) fields.set("url", relay);
  return `${page}#${fields}`;
}

const isLoopback = (url: string) => /^(127\.[\d.]+|\[::1\]|(.+\.)?localhost)$/.test(new URL(url).hostname);

async function post<T>({ url, target }: Place, route: string, fields: object): Promise<T> {
  const request = { method: "POST", body: JSON.stringify({ target, ...fields }) };
  const signal = AbortSignal.timeout(REQUEST_LIMIT_MS);
  const response = await fetch(new URL(`pairing/${route}`, httpBase(url)), { ...request, signal }).catch(() => {});
  // A tunnel whose other end is down answers with a page of its own.
  const body = await response?.json().catch(() => undefined);
  if (response?.ok && body) return body;
  if (typeof body?.code === "string") throw new PairingError(body.code, body.message);
  throw new PairingError("unreachable", "the relay cannot be reached");
}

/** As in "Safari on iPhone", for the relay's list of devices. The order matters, since browsers name each other. */
function describeBrowser(): string {
  const named = (names: string[]) => names.find((name) => navigator.userAgent.includes(name));
  const browser = named(["Firefox", "Edg", "Chrome", "Safari"])?.replace("Edg", "Edge") ?? "Browser";
  const system = named(["iPhone", "iPad", "Android", "Windows", "Mac", "Linux"]);
  return system ? `${browser} on ${system}` : browser;
}
