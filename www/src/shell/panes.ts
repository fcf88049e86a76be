/** Which views show: on a desktop several panes, on a phone one. */
import { Layout } from "../storage/formats.ts";
import { stored } from "../storage/stored.ts";
import { phone } from "../ui/appearance.ts";

export type Pane = Layout["pane"];
export type View = Layout["side"] | Layout["panel"] | "editor" | "preview" | "agent";
export type Closable = keyof Layout["open"];

const PREVIEW_PX = 480;

export class Panes {
  readonly layout = stored<Layout>("localStorage", "layout", Layout, {
    pane: "side",
    side: "files",
    panel: "terminal",
    open: { side: true, panel: true, agent: false },
    sizes: { side: 280, panel: 260, agent: 400 },
  });

  shows(pane: Pane): boolean {
    const { open, pane: only } = this.layout.value;
    return phone.value ? pane === only : pane === "editor" || open[pane] === true;
  }

  size(pane: Closable): number {
    return this.layout.value.sizes[pane] ?? PREVIEW_PX;
  }

  show(view: View): void {
    if (view === "editor" || view === "preview" || view === "agent") this.showPane(view);
    else if (view === "terminal" || view === "calls") this.showPane("panel", { panel: view });
    else this.showPane("side", { side: view });
  }

  showPane(pane: Pane, change?: Partial<Layout>): void {
    const { open } = this.layout.value;
    this.update({ ...change, pane, open: pane === "editor" ? open : { ...open, [pane]: true } });
  }

  toggle(pane: Closable): void {
    if (!this.shows(pane)) this.showPane(pane);
    else this.update({ pane: "editor", open: { ...this.layout.value.open, [pane]: false } });
  }

  resize(pane: Closable, size: number): void {
    this.update({ sizes: { ...this.layout.value.sizes, [pane]: size } });
  }

  private update(change: Partial<Layout>): void {
    this.layout.value = { ...this.layout.value, ...change };
  }
}
