/** The page's entry. */
import { render } from "preact";
import "./ui/base.css";
import "./ui/controls.css";
import { App } from "./app.tsx";
import { followAppearance } from "./ui/appearance.ts";

followAppearance();
render(<App />, document.getElementById("app") as HTMLElement);
