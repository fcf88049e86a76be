/** The steps from a link or a form to an open session. */
import { BACKGROUND_CONTEXT } from "@earendil-works/chord/context";
import { signal } from "@preact/signals";
import { acceptHostKey, type Connection, connect, RemoteExecutionEnv, scanHostKey } from "pi-env-web";
import type { Login } from "../storage/formats.ts";
import { HANDOVER_MS, holdLock } from "../storage/locks.ts";
import { toast } from "../ui/toast.tsx";
import { codeOf, explain, isUnreachable, unwrap } from "../workspace/errors.ts";
import { withSlashes } from "../workspace/paths.ts";
import { initialLogin, isFamiliar, isSamePlace, keepLogin, rememberPlace, takeLink } from "./login.ts";
import { isPaired, redeem } from "./pairing.ts";
import { FolderSession } from "./session.ts";
import { Tokens } from "./tokens.ts";

type Step =
  | { kind: "form"; error?: string }
  | { kind: "connecting"; progress?: string }
  | { kind: "hostKey"; fingerprints: readonly string[]; trust(): void }
  | { kind: "open"; session: FolderSession };

export class Entrance {
  readonly step = signal<Step>({ kind: "form" });
  login = initialLogin();
  private connection?: Connection;
  private tokens = new Tokens(this.login);
  private unreachable = false;
  /** Counts tries, so that the answer to one that the user has left is dropped. */
  private tries = 0;

  constructor() {
    // A link pasted into this tab differs only in its fragment, so the browser loads nothing.
    addEventListener("hashchange", () => takeLink() && location.reload());
    // A reload in a tunnel should not need a tap afterwards.
    addEventListener("online", () => this.unreachable && void this.enter(this.login));
    const { token, pairing, asDevice, target } = this.login;
    if (!target || !(token || pairing || asDevice)) return;
    if (isFamiliar(this.login)) void this.enter(this.login);
    else this.step.value = { kind: "form", error: "This link leads to another relay. Connect only if you trust it." };
  }

  async enter(login: Login): Promise<void> {
    const thisTry = ++this.tries;
    this.keep({ ...login, ticket: isSamePlace(login, this.login) ? this.login.ticket : undefined });
    // The ticket takes over a session that an earlier try has left open.
    if (this.connection?.ticket() !== this.login.ticket) void this.connection?.close();
    this.unreachable = false;
    this.step.value = { kind: "connecting" };
    try {
      if (login.pairing) await this.pair(login.pairing);
      if (thisTry !== this.tries) return;
      this.tokens = new Tokens(this.login);
      const connection: Connection = connect({
        url: login.url,
        token: this.tokens.source,
        target: login.target,
        resume: (await ownTicket(this.login.ticket)) ? this.login.ticket : undefined,
        onLog: (progress) => {
          if (this.step.value.kind === "connecting") this.step.value = { kind: "connecting", progress };
        },
      });
      this.connection = connection;
      await this.attempt(connection, () => this.open(connection));
    } catch (error) {
      if (thisTry !== this.tries) return;
      this.unreachable = codeOf(error) === "unreachable";
      this.cancel(explain(error));
    }
  }

  private keep(login: Login): void {
    this.login = login;
    keepLogin(login);
  }

  /** The link is kept until the relay has answered, so that a reload or a network that comes back can try again. */
  private async pair(link: NonNullable<Login["pairing"]>): Promise<void> {
    const { login } = this;
    try {
      await redeem(login, link);
    } catch (error) {
      if (codeOf(error) === "unreachable") throw error;
      if (this.login === login) this.keep({ ...login, pairing: undefined });
      if (!isPaired(login)) throw error;
      toast(`${explain(error)} This device was paired before, and goes on with that.`);
    }
    rememberPlace(login);
    if (isSamePlace(login, this.login)) this.keep({ ...login, pairing: undefined, asDevice: true });
  }

  /** Back to the form. */
  cancel(error?: string): void {
    this.tries++;
    void this.connection?.close();
    this.connection = undefined;
    this.step.value = { kind: "form", error };
  }

  /** Shows what `advance` leads to, unless the user has left that connection meanwhile. */
  private async attempt(connection: Connection, advance: () => Promise<Step>): Promise<void> {
    this.step.value = { kind: "connecting" };
    try {
      const next = await advance();
      if (this.connection === connection) this.step.value = next;
    } catch (failure) {
      if (this.connection !== connection) return;
      const error = this.tokens.refusal.value ?? failure;
      this.unreachable = isUnreachable(error);
      // Only the folder is wrong, and closing would end the terminals that a reload has kept.
      if (connection.state.status === "connected") this.step.value = { kind: "form", error: explain(error) };
      else this.cancel(explain(error));
    }
  }

  private async open(connection: Connection): Promise<Step> {
    let windows: boolean;
    try {
      windows = (await connection.info()).os === "windows";
    } catch (error) {
      if (codeOf(error) !== "host_key_unknown") throw error;
      return this.askAboutKey(connection, error);
    }
    const root = await findFolder(connection, this.login.cwd || "~");
    rememberPlace(this.login);
    connection.onStateChange(() => void ownTicket(connection.ticket()));
    void ownTicket(connection.ticket());
    return {
      kind: "open",
      session: new FolderSession(connection, this.login, this.tokens, withSlashes(root, windows), windows),
    };
  }

  private async askAboutKey(connection: Connection, refusal: unknown): Promise<Step> {
    // Without the `trust` grant, the refusal says who can accept the key and how.
    const { lines, fingerprints } = await scanHostKey(connection).catch(() => Promise.reject(refusal));
    const trust = () =>
      void this.attempt(connection, async () => {
        await acceptHostKey(connection, lines);
        return this.open(connection);
      });
    return { kind: "hostKey", fingerprints, trust };
  }
}

async function findFolder(connection: Connection, path: string): Promise<string> {
  const env = new RemoteExecutionEnv({ connection, id: "entrance", cwd: "~" });
  // Asking both at once saves a round trip, unless the path is a symbolic link.
  const [root, info] = await Promise.all([
    unwrap(env.canonicalPath(path, BACKGROUND_CONTEXT)),
    unwrap(env.fileInfo(path, BACKGROUND_CONTEXT)),
  ]).catch((error) => {
    throw new Error(`Cannot open the folder ${path}. ${explain(error)}`);
  });
  const { kind } = info.kind === "symlink" ? await unwrap(env.fileInfo(root, BACKGROUND_CONTEXT)) : info;
  if (kind !== "directory") throw new Error(`${path} is a file. Name the folder that holds it.`);
  return root;
}

const tickets = new Map<string, Promise<boolean>>();

/** A duplicated tab has a copy of the ticket, and using it would evict the tab that it was copied from. */
async function ownTicket(ticket: string | undefined): Promise<boolean> {
  if (ticket === undefined) return false;
  const owned = tickets.get(ticket) ?? holdLock(`session/${ticket}`, HANDOVER_MS);
  tickets.set(ticket, owned);
  return owned;
}
