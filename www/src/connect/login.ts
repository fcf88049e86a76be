/** Where this tab connects, and with what. */
import { LastPlace, Login } from "../storage/formats.ts";
import { load, store } from "../storage/stored.ts";

/** The relay that serves the page, path prefix included. */
const ownRelay = () => new URL(".", location.href).href;

/** The login of the link that opened the page, else this tab's, else the last one without its token. */
export function initialLogin(): Login {
  return (
    takeLink() ??
    load("sessionStorage", "login", Login) ?? {
      url: ownRelay(),
      target: "",
      cwd: "~",
      ...load("localStorage", "last-place", LastPlace),
      token: "",
    }
  );
}

/** Moves a link's fields from the address bar, and so from history and bookmarks, to sessionStorage. */
export function takeLink(): Login | undefined {
  const fields = new URLSearchParams(location.hash.slice(1));
  if (!["token", "target", "url"].some((name) => fields.has(name))) return undefined;
  history.replaceState(null, "", location.pathname + location.search);
  // Nothing is inherited, or a link that names another relay would be sent this tab's token.
  const login: Login = {
    url: fields.get("url") ?? ownRelay(),
    target: fields.get("target") ?? "",
    cwd: fields.get("cwd") ?? "~",
    token: fields.get("token") ?? "",
  };
  const before = load("sessionStorage", "login", Login);
  if (before?.url === login.url && before.target === login.target) login.ticket = before.ticket;
  keepLogin(login);
  return login;
}

/** A link could otherwise show anybody's relay under this page's address, and be sent what the user types there. */
export function isFamiliar({ url, ticket }: Login): boolean {
  return ticket !== undefined || url === ownRelay() || url === load("localStorage", "last-place", LastPlace)?.url;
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
