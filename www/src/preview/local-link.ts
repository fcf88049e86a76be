/** Links to the host's own loopback, as dev servers print them. In this browser they would lead to the wrong machine. */

/** A page of an app on the host. */
export interface AppPage {
  port: number;
  /** With the query and the fragment. */
  path: string;
}

export function isLoopbackName(hostname: string): boolean {
  return ["localhost", "127.0.0.1", "[::1]", "0.0.0.0", "[::]"].includes(hostname);
}

/** The page that `link` names, if it is on the loopback. */
export function localPage(link: string): AppPage | undefined {
  if (!/^http:\/\/\S+$/i.test(link) || !URL.canParse(link)) return undefined;
  const { hostname, port, pathname, search, hash } = new URL(link);
  return isLoopbackName(hostname) ? { port: Number(port || 80), path: pathname + search + hash } : undefined;
}
