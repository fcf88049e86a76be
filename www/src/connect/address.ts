/** One spelling for each relay, so that what the page has stored is found however the address was typed. */

const LOOPBACK = ["127.0.0.1", "[::1]"];

/** The relay that serves the page, path prefix included. */
export const ownRelay = () => new URL(".", location.href).href;

/** The relay's base as an HTTP address that ends in a slash. Throws if `url` is no address. */
export function httpBase(url: string): URL {
  const base = new URL(url.trim().replace(/^ws(?=s?:)/i, "http"), location.href);
  base.search = "";
  base.hash = "";
  base.pathname = base.pathname.replace(/\/*$/, "/");
  return base;
}

/** Equal for all spellings of one relay. It is empty for the page's own origin, whose storage is apart already. */
export function relayKey(url: string): string {
  if (url === "" || !URL.canParse(url, location.href)) return url;
  const [relay, own] = [url, location.origin].map(spell);
  return relay === own ? "" : (relay as string);
}

function spell(url: string): string {
  const base = httpBase(url);
  if (LOOPBACK.includes(base.hostname)) base.hostname = "localhost";
  return base.href;
}
