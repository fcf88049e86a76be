/**
 * Keeps a page attached to a conversation, as its owner or as a viewer, through lost sessions and take-overs.
 *
 * The host decides who owns it. An owner whose session is lost asks for the conversation back, and gets it only if no
 * other page has taken it meanwhile. Otherwise it becomes a viewer.
 */
import { signal } from "@preact/signals";
import { isConnectionLost } from "pi-env-web";
import type { HostStorageOptions } from "pi-env-web/durable";
import { Generation } from "../storage/formats.ts";
import { load, store } from "../storage/stored.ts";
import { codeOf, explain } from "../workspace/errors.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { type Access, openInBrowser, openOnHost } from "./access.ts";

export type Claim = HostStorageOptions["claim"];

export type AttachmentState =
  | { kind: "opening" | "reconnecting" | "owner" | "inAnotherTab" }
  /** The host stores nothing, and the browser's storage can be opened only to run the agent. */
  | { kind: "closed" }
  | { kind: "viewer"; hasOwner: boolean }
  | { kind: "failed"; reason: string };

/** What a page does with a conversation that it has opened. */
export interface Attendant {
  /** Runs the agent until `signal` is aborted, and calls `onReady` once it takes requests. Rejects if its storage fails. */
  own(access: Access, signal: AbortSignal, onReady: () => void): Promise<void>;
  /** Shows the newest state. */
  view(access: Access, signal: AbortSignal): Promise<void>;
}

const FIRST_BACKOFF_MS = 250;
const LONGEST_BACKOFF_MS = 8000;
/** A viewer reads the whole conversation for each change, and rests this many times as long as that took. */
const REST_FACTOR = 3;

export class Attachment {
  readonly state = signal<AttachmentState>({ kind: "opening" });
  private current = new AbortController();
  private readonly generationKey: string;

  constructor(
    private readonly workspace: Workspace,
    private readonly storageName: string,
    private readonly attendant: Attendant,
  ) {
    this.generationKey = `generation/${workspace.key}/${storageName}`;
  }

  /** Starts afresh. Unless `claim` is `never`, a page that was the last owner is the owner again. */
  open(claim: Claim): void {
    this.close();
    this.current = new AbortController();
    this.state.value = { kind: "opening" };
    void this.keepAttached(claim, this.current.signal);
  }

  close(): void {
    this.current.abort();
  }

  private async keepAttached(firstClaim: Claim, closed: AbortSignal): Promise<void> {
    const mayOwn = firstClaim !== "never";
    let [claim, backoffMs] = [firstClaim, FIRST_BACKOFF_MS];
    while (!closed.aborted) {
      const attempt = new AbortController();
      const signal = AbortSignal.any([closed, attempt.signal]);
      try {
        return await this.attach(claim, mayOwn, signal, () => {
          [claim, backoffMs] = ["never", FIRST_BACKOFF_MS];
        });
      } catch (error) {
        if (closed.aborted) return;
        if (!isTemporary(error)) {
          this.state.value = { kind: "failed", reason: explain(error) };
          return;
        }
        this.state.value = { kind: "reconnecting" };
      } finally {
        attempt.abort();
      }
      await pause(backoffMs);
      backoffMs = Math.min(2 * backoffMs, LONGEST_BACKOFF_MS);
    }
  }

  /** Lasts as long as one session, and rejects with what ended it. */
  private async attach(claim: Claim, mayOwn: boolean, signal: AbortSignal, onOpen: () => void): Promise<void> {
    const setState = (state: AttachmentState) => {
      if (!signal.aborted) this.state.value = state;
    };
    let change = Promise.withResolvers<void>();
    const generation = mayOwn ? load("sessionStorage", this.generationKey, Generation) : undefined;
    const options = { name: this.storageName, claim, generation, onChange: () => change.resolve() };
    let access = await openOnHost(this.workspace, options, signal);
    if (!access && !mayOwn) return setState({ kind: "closed" });
    access ??= await openInBrowser(this.workspace, () => setState({ kind: "inAnotherTab" }), signal);
    onOpen();
    const ended = access.ended.then((reason) => Promise.reject(reason));

    if (access.isOwner) {
      store("sessionStorage", this.generationKey, access.generation);
      // The end comes first, since the harness reports it only as a failed write.
      return Promise.race([ended, this.attendant.own(access, signal, () => setState({ kind: "owner" }))]);
    }
    for (;;) {
      change = Promise.withResolvers();
      const began = performance.now();
      await Promise.race([ended, this.attendant.view(access, signal)]);
      setState({ kind: "viewer", hasOwner: access.hasOwner() });
      await Promise.race([ended, Promise.all([change.promise, pause(REST_FACTOR * (performance.now() - began))])]);
    }
  }
}

function isTemporary(error: unknown): boolean {
  return isConnectionLost(error) || codeOf(error) === "taken_over";
}

const pause = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));
