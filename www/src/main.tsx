/** The page's entry. */
import { render } from "preact";
import "./ui/base.css";
import "./ui/controls.css";
import { App } from "./app.tsx";
import { followAppearance } from "./ui/appearance.ts";

followAppearance();
render(<App />, document.getElementById("app") as HTMLElement);

// A page on plain HTTP has no service workers, and then it only cannot be opened offline.
navigator.serviceWorker?.register("service-worker.js").catch((error) => console.warn("cannot work offline", error));
