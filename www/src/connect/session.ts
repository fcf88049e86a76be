/** An open connection and the folder that it was opened on. */
import { type Connection, connect } from "pi-env-web";
import type { Login } from "../storage/formats.ts";
import { keepLogin } from "./login.ts";
import type { Tokens } from "./tokens.ts";

export class FolderSession {
  constructor(
    readonly connection: Connection,
    public login: Login,
    readonly tokens: Tokens,
    /** Canonical, with `/` between its parts on every system. */
    readonly root: string,
    readonly windows: boolean,
  ) {
    this.update({ ticket: connection.ticket() });
    connection.onStateChange(() => {
      if (connection.state.status === "connected") this.update({ ticket: connection.ticket() });
    });
  }

  /** Another connection to the same target, which the caller closes. */
  dial(): Connection {
    return connect({ url: this.login.url, token: this.tokens.source, target: this.login.target });
  }

  /** By a reload, which terminals and unsaved text outlive. */
  openFolder(cwd: string): void {
    this.update({ cwd });
    location.reload();
  }

  /** Goes back to the form. The session stays, for a new token to take up. */
  askForToken(): void {
    this.update({ token: "", asDevice: false });
    location.reload();
  }

  async end(): Promise<void> {
    this.update({ token: "", asDevice: false, ticket: undefined });
    await this.connection.close();
  }

  private update(change: Partial<Login>): void {
    this.login = { ...this.login, ...change };
    keepLogin(this.login);
  }
}
