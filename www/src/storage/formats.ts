/**
 * Everything that the IDE keeps in the browser. Users' unsaved work is in here, so a change that old data would not
 * pass needs a new `PREFIX` and a migration. A new optional field needs neither.
 */
import { arr, bool, int, map, nullable, num, obj, oneOf, opt, type Static, str } from "@earendil-works/pi-schema";

/** Begins every key, database name and lock name. */
export const PREFIX = "pi-env-ide/1/";

const open = { open: true } as const;

/** In sessionStorage, so that the token goes with the tab. */
export const Login = obj(
  {
    url: str(),
    target: str(),
    cwd: str(),
    token: str(),
    ticket: opt(str()),
    /** The tab connects as a paired device, and `token` is empty. */
    asDevice: opt(bool()),
    /** A pairing link that the relay has not answered yet. */
    pairing: opt(obj({ code: str(), credential: str() }, open)),
  },
  open,
);
export type Login = Static<typeof Login>;

/** What makes this browser a paired device, by relay and target. */
export const Credentials = map(str());

/** What the form offers next time. */
export const LastPlace = obj({ url: str(), target: str(), cwd: str() }, open);

export const Preferences = obj(
  { theme: oneOf(["system", "light", "dark"]), wrap: opt(bool()), screenReader: opt(bool()) },
  open,
);
export type Preferences = Static<typeof Preferences>;

export const Layout = obj(
  {
    /** The one pane that a phone shows. */
    pane: oneOf(["side", "editor", "panel", "preview", "agent"]),
    side: oneOf(["files", "search", "changes"]),
    panel: oneOf(["terminal", "calls"]),
    open: obj({ side: bool(), panel: bool(), preview: opt(bool()), agent: bool() }, open),
    sizes: obj({ side: num(), panel: num(), preview: opt(num()), agent: num() }, open),
  },
  open,
);
export type Layout = Static<typeof Layout>;

/** In sessionStorage: the ports that were listening when the tab first looked, and what the preview pane shows. */
export const KnownPorts = arr(int());
export const PreviewedPage = obj({ port: int(), path: str() }, open);

export const OpenFolders = arr(str());

export const TerminalNames = arr(str());

export const OpenTabs = obj(
  {
    tabs: arr(
      obj({ kind: oneOf(["file", "diff"]), path: str(), cursor: int({ minimum: 0 }), staged: opt(bool()) }, open),
    ),
    active: int(),
  },
  open,
);

/**
 * Unsaved text as it would be written, and the version of the file that it was typed over, with a hash of that
 * version's content. Its key is `[workspace, path, id]`. The first release wrote no `id` and no `baseFingerprint`.
 */
export const Draft = obj(
  { content: str(), base: nullable(obj({ size: num(), mtimeMs: num() }, open)), baseFingerprint: opt(str()) },
  open,
);
export type Draft = Static<typeof Draft>;

export const AgentSettings = obj(
  {
    provider: str(),
    model: str(),
    baseUrl: str(),
    contextTokens: int({ minimum: 1 }),
    approve: bool(),
    silenceSeconds: opt(int({ minimum: 1 })),
  },
  open,
);
export type AgentSettings = Static<typeof AgentSettings>;

/** By provider, or by URL for a server of the user's. */
export const ApiKeys = map(str());

/** In sessionStorage: which claim on a conversation was this tab's, so that it is the owner again after a reload. */
export const Generation = int({ minimum: 1 });

export const Text = str();
