/** The ports that listen on the host, kept up to date while the page is visible. */
import { computed, signal } from "@preact/signals";
import { type ListeningPort, listPorts } from "pi-env-web";
import { KnownPorts } from "../storage/formats.ts";
import { load, store } from "../storage/stored.ts";
import { codeOf, explain } from "../workspace/errors.ts";
import type { Workspace } from "../workspace/workspace.ts";

/** No system reports a new listening socket, so the page asks. */
const POLL_MS = 2000;
/** A host that is slow to answer is asked less often, so that this takes at most a small share of its time. */
const REST_PER_ANSWER_TIME = 4;
const LONGEST_REST_MS = 10_000;
/** A preview connects to 127.0.0.1 or ::1. */
const REACHABLE = ["127.0.0.1", "::1", "0.0.0.0", "::"];

/** From here up, the system has mostly picked the port, as for a language server or a debugger. */
const EPHEMERAL = 32768;

export class Ports {
  /** One for each port that a preview can reach, newest first. `undefined` until the host has answered. */
  readonly all = signal<ListeningPort[]>();
  /** Why there is no list. */
  readonly error = signal<string>();
  /** Those that began to listen after this tab first looked, and so are probably the user's work. Likeliest first. */
  readonly started = computed(() => {
    const started = this.all.value?.filter(({ port }) => !this.atFirst?.includes(port)) ?? [];
    return started.sort((one, other) => Number(one.port >= EPHEMERAL) - Number(other.port >= EPHEMERAL));
  });
  private atFirst: number[] | undefined;
  private readonly key: string;

  constructor(private readonly workspace: Workspace) {
    this.key = `ports/${workspace.key}`;
    this.atFirst = load("sessionStorage", this.key, KnownPorts);
    void this.poll();
  }

  private async poll(): Promise<void> {
    const began = performance.now();
    // A call would open a new session, and whether to do that is the user's choice.
    if (!document.hidden && this.workspace.link.peek().status === "connected") {
      try {
        this.update(await listPorts(this.workspace.session.connection));
      } catch (error) {
        const isDenied = codeOf(error) === "EACCES";
        this.error.value = isDenied ? "Listing ports needs the grant exec, and a host that allows it." : explain(error);
        if (isDenied || codeOf(error) === "not_supported") return;
      }
    }
    const restMs = Math.min((performance.now() - began) * REST_PER_ANSWER_TIME, LONGEST_REST_MS);
    setTimeout(() => this.poll(), Math.max(POLL_MS, restMs));
  }

  private update(listening: ListeningPort[]): void {
    const reachable = listening.filter(({ address }) => REACHABLE.includes(address));
    const now = new Map(reachable.map((each) => [each.port, each]));
    // A port that was closed and opens again has started.
    this.atFirst = (this.atFirst ?? [...now.keys()]).filter((port) => now.has(port));
    const before = this.all.peek();
    const kept = (before ?? []).flatMap(({ port }) => now.get(port) ?? []);
    const all = [...[...now.values()].filter((each) => !kept.includes(each)), ...kept];
    this.error.value = undefined;
    if (JSON.stringify(all) === JSON.stringify(before)) return;
    store("sessionStorage", this.key, this.atFirst);
    this.all.value = all;
  }
}
