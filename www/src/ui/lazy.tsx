/** Components whose code is downloaded when they are first shown. */
import { signal } from "@preact/signals";
import { CloudOff } from "lucide-preact";
import type { FunctionComponent } from "preact";
import { useEffect } from "preact/hooks";
import { Button, Empty } from "./controls.tsx";

export function lazy<Props extends object>(load: () => Promise<FunctionComponent<Props>>) {
  const loaded = signal<FunctionComponent<Props> | "failed">();
  let started = false;

  function preload(): void {
    if (started) return;
    started = true;
    load().then(
      (component) => {
        loaded.value = component;
      },
      (error) => {
        console.error(error);
        loaded.value = "failed";
      },
    );
  }

  function Lazy(props: Props) {
    useEffect(preload, []);
    const Loaded = loaded.value;
    if (Loaded === undefined) return <Empty title="Loading…" />;
    if (Loaded !== "failed") return <Loaded {...props} />;
    // Browsers remember a module that failed, so importing it again would not help.
    return (
      <Empty icon={CloudOff} title="This part of the page did not load">
        <p>Reload once you are online. Terminals and unsaved text are kept.</p>
        <Button onClick={() => location.reload()}>Reload</Button>
      </Empty>
    );
  }

  return Object.assign(Lazy, { preload });
}
