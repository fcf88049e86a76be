/** Opens an app of the host in the preview pane or in a tab. Each gets a link of its own, as they share no cookies. */
import { signal } from "@preact/signals";
import { exposePort } from "pi-env-web";
import type { Panes } from "../shell/panes.ts";
import { PreviewedPage } from "../storage/formats.ts";
import { load, store } from "../storage/stored.ts";
import { toast } from "../ui/toast.tsx";
import { codeOf, explain } from "../workspace/errors.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { type AppPage, isLoopbackName, localPage } from "./local-link.ts";

/** A working day, so that a preview does not end in the middle of one. */
const TTL_SECONDS = 12 * 3600;

/** What the pane shows. With neither `url` nor `error`, its link is on the way. */
export interface Shown extends AppPage {
  url?: string;
  error?: string;
}

export class Previews {
  /** `undefined` while the pane shows the list of ports. */
  readonly shown = signal<Shown>();
  private readonly key: string;

  constructor(
    private readonly workspace: Workspace,
    private readonly panes: Panes,
  ) {
    this.key = `preview/${workspace.key}`;
    const page = load("sessionStorage", this.key, PreviewedPage);
    if (page) void this.load(page);
  }

  /** Also reloads the page that shows already. */
  showInPane(page: AppPage): void {
    this.panes.show("preview");
    void this.load(page);
  }

  showList(): void {
    this.shown.value = undefined;
    store("sessionStorage", this.key, undefined);
  }

  async showInTab(page: AppPage): Promise<void> {
    // A browser allows a new tab only right after the tap, so it is opened before the link is known.
    const tab = open("", "_blank");
    if (!tab) return toast("The browser blocked the new tab. Allow pop-ups for this page.");
    tab.opener = null;
    try {
      tab.location.replace(await this.linkTo(page));
    } catch (error) {
      tab.close();
      toast(explainRefusal(error));
    }
  }

  /** Follows a link from a terminal or the agent if it is to the host's loopback, and says whether it was. */
  follow(link: string, { ctrlKey, metaKey, button }: MouseEvent): boolean {
    const page = localPage(link);
    if (!page) return false;
    if (ctrlKey || metaKey || button === 1) void this.showInTab(page);
    else this.showInPane(page);
    return true;
  }

  private async load({ port, path }: AppPage): Promise<void> {
    const page = { port, path };
    this.shown.value = page;
    store("sessionStorage", this.key, page);
    const outcome = await this.linkTo(page).then(
      (url) => ({ url }),
      (error) => ({ error: explainRefusal(error) }),
    );
    if (this.shown.peek() === page) this.shown.value = { ...page, ...outcome };
  }

  private async linkTo({ port, path }: AppPage): Promise<string> {
    const { connection, login } = this.workspace.session;
    const { url } = await exposePort(connection, { port, ttl: TTL_SECONDS }).catch((error: unknown) => {
      // The relay's limit is lower than that.
      if (codeOf(error) === "EINVAL") return exposePort(connection, { port });
      throw error;
    });
    const isLocal = (address: string) => {
      const { hostname } = new URL(address, location.href);
      return isLoopbackName(hostname) || hostname.endsWith(".localhost");
    };
    if (isLocal(url) && !isLocal(login.url)) {
      throw new Error(
        "This relay serves previews under localhost, which only its own machine reaches. " +
          "For this device, start it with `--preview-url`, or set `preview_url` in its config.",
      );
    }
    return url + path;
  }
}

function explainRefusal(error: unknown): string {
  if (codeOf(error) === "EACCES") return "This token does not allow previews. Use one with the grant `preview`.";
  return explain(error);
}
