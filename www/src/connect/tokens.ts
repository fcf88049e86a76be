/** Where a tab's tokens come from: the one that it was given, or the relay, if it is a paired device. */
import { signal } from "@preact/signals";
import type { Login } from "../storage/formats.ts";
import { deviceToken, PairingError } from "./pairing.ts";

export class Tokens {
  /** Why the relay gives this device no token. A connection knows only that its token function has failed. */
  readonly refusal = signal<PairingError>();
  /** For `connect`. */
  readonly source: string | (() => Promise<string>);

  constructor(private readonly login: Login) {
    this.source = login.asDevice ? () => this.next() : login.token;
  }

  async next(): Promise<string> {
    if (!this.login.asDevice) return this.login.token;
    try {
      const token = await deviceToken(this.login);
      this.refusal.value = undefined;
      return token;
    } catch (error) {
      if (error instanceof PairingError && error.code !== "unreachable") this.refusal.value = error;
      throw error;
    }
  }
}
