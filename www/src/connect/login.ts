/** Where this tab connects, and with what. */
import { LastPlace, Login } from "../storage/formats.ts";
import { load, store } from "../storage/stored.ts";
import { ownRelay, relayKey } from "./address.ts";
import { isPaired, newCredential } from "./pairing.ts";

/** The login of the link that opened the page, else this tab's, else the last one without its token. */
export function initialLogin(): Login {
  const place = { url: ownRelay(), target: "", cwd: "~", ...load("localStorage", "last-place", LastPlace) };
  return takeLink() ?? load("sessionStorage", "login", Login) ?? { ...place, token: "", asDevice: isPaired(place) };
}

/** Moves a link's fields from the address bar, and so from history and bookmarks, to sessionStorage. */
export function takeLink(): Login | undefined {
  const login = readLink(location.hash, ownRelay());
  if (!login) return undefined;
  history.replaceState(null, "", location.pathname + location.search);
  const before = load("sessionStorage", "login", Login);
  if (before && isSamePlace(before, login)) login.ticket = before.ticket;
  keepLogin(login);
  return login;
}

/** The login of a link that was pasted. A page on a phone's home screen has no address bar to open one with. */
export function readPastedLink(text: string): Login | undefined {
  if (!/^https?:/.test(text) || !URL.canParse(text)) return undefined;
  return readLink(new URL(text).hash, new URL(".", text).href);
}

/** Nothing is inherited, or a link that names another relay would be sent this tab's token. */
function readLink(fragment: string, pageUrl: string): Login | undefined {
  const fields = new URLSearchParams(fragment.slice(1));
  if (!["token", "pair", "target", "url"].some((name) => fields.has(name))) return undefined;
  const place = {
    url: fields.get("url") ?? pageUrl,
    target: fields.get("target") ?? "",
    cwd: fields.get("cwd") ?? "~",
  };
  const [token, code] = [fields.get("token") ?? "", fields.get("pair")];
  if (code) return { ...place, token: "", pairing: { code, credential: newCredential() } };
  return { ...place, token, asDevice: !token && isPaired(place) };
}

export function isSamePlace(one: Login, other: Login): boolean {
  return relayKey(one.url) === relayKey(other.url) && one.target === other.target;
}

/** A link could otherwise show anybody's relay under this page's address, and be sent what the user types there. */
export function isFamiliar({ url, ticket, asDevice }: Login): boolean {
  const known = [ownRelay(), load("localStorage", "last-place", LastPlace)?.url ?? ownRelay()];
  return ticket !== undefined || asDevice === true || known.map(relayKey).includes(relayKey(url));
}

export function keepLogin(login: Login): void {
  store("sessionStorage", "login", login);
}

/** For a login that worked. */
export function rememberPlace({ url, target, cwd }: Login): void {
  store("localStorage", "last-place", { url, target, cwd });
}

/** The target that a token is for, to save typing it. The relay does the checking. */
export function targetOf(token: string): string | undefined {
  try {
    const claims = JSON.parse(atob((token.split(".")[1] ?? "").replaceAll("-", "+").replaceAll("_", "/")));
    return typeof claims.target === "string" ? claims.target : undefined;
  } catch {
    return undefined;
  }
}
