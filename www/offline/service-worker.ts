/**
 * Keeps the page's first files, so that it opens without a network and can show unsaved text. The network always comes
 * first, so nobody is left on an old version. The workbench is not kept, since it is of no use without a host.
 */
declare const self: ServiceWorkerGlobalScope;
/** The build puts this in front: the page, and all that it loads before it connects. */
declare const BUILD: { id: string; files: string[] };

/** How long a link that takes requests and answers none may keep the page from opening. */
const NETWORK_LIMIT_MS = 5000;

const { scope } = self.registration;
const cachePrefix = `pi-env-ide/page/${scope}/`;
const cacheName = cachePrefix + BUILD.id;
const urls = BUILD.files.map((file) => new URL(file, scope).href);

self.addEventListener("install", (event) => {
  event.waitUntil(caches.open(cacheName).then((cache) => cache.addAll(urls).then(() => self.skipWaiting())));
});

self.addEventListener("activate", (event) => event.waitUntil(dropEarlierBuilds()));

self.addEventListener("fetch", (event) => {
  const url = event.request.url.replace(/[?#].*/, "");
  if (event.request.method !== "GET" || !urls.includes(url)) return;
  // The names of assets hold their hash, so a kept one is never out of date.
  event.respondWith(
    url.startsWith(`${scope}assets/`) ? keptFirst(event.request, url) : networkFirst(event.request, url),
  );
});

async function dropEarlierBuilds(): Promise<void> {
  for (const name of await caches.keys())
    if (name.startsWith(cachePrefix) && name !== cacheName) await caches.delete(name);
}

const kept = (url: string) => caches.match(url, { cacheName, ignoreVary: true });

async function keptFirst(request: Request, url: string): Promise<Response> {
  return (await kept(url)) ?? fetch(request);
}

async function networkFirst(request: Request, url: string): Promise<Response> {
  const fetched = fetch(request);
  const timeout = new Promise<undefined>((resolve) => setTimeout(resolve, NETWORK_LIMIT_MS));
  const response = await Promise.race([fetched.catch(() => undefined), timeout]);
  // A tunnel answers with a server error while the laptop at its other end sleeps.
  if (response && response.status < 500) return response;
  return (await kept(url)) ?? fetched;
}

export {};
