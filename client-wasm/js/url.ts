import { RemoteError } from "./errors.js";

/** The relay's WebSocket route, from its base URL as people type it. */
export function linkUrl(base: string | URL): URL {
  const typed = String(base).trim();
  // Only what is plainly a path may be relative, or a bare host name would pass for one.
  const page = /^[./]/.test(typed) ? globalThis.location?.href : undefined;
  const url = URL.canParse(typed, page) ? new URL(typed, page) : undefined;
  if (!url || !/^(ws|http)s?:$/.test(url.protocol)) {
    const message = '`url` is not the address of a relay; write it in full, as in "wss://relay.example"';
    throw new RemoteError({ code: "invalid_url", message, lost: true });
  }
  url.protocol = url.protocol.replace("http", "ws");
  url.pathname = `${url.pathname.replace(/\/+$/, "")}/link`;
  url.hash = "";
  return url;
}
