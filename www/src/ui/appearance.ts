/** Theme and screen size, as signals and as attributes for the style sheets. */
import { computed, effect, signal } from "@preact/signals";
import { Preferences } from "../storage/formats.ts";
import { stored } from "../storage/stored.ts";

function media(query: string) {
  const list = matchMedia(query);
  const matches = signal(list.matches);
  list.addEventListener("change", () => {
    matches.value = list.matches;
  });
  return matches;
}

export const preferences = stored<Preferences>("localStorage", "preferences", Preferences, { theme: "system" });

const systemDark = media("(prefers-color-scheme: dark)");
export const dark = computed(() =>
  preferences.value.theme === "system" ? systemDark.value : preferences.value.theme === "dark",
);

/** Room for one pane only. The second half is a phone on its side. */
export const phone = media("(max-width: 760px), (pointer: coarse) and (max-height: 500px) and (max-width: 960px)");
const coarse = media("(pointer: coarse)");
export const touch = computed(() => phone.value || coarse.value);
export const wrap = computed(() => preferences.value.wrap ?? phone.value);

export const MAC = /Mac|iPhone|iPad/.test(navigator.platform);

/** More than a browser's own bars come and go by. */
const KEYBOARD_PX = 150;

export function followAppearance(): void {
  const root = document.documentElement;
  effect(() => {
    root.dataset.theme = dark.value ? "dark" : "light";
    root.classList.toggle("phone", phone.value);
    root.classList.toggle("touch", touch.value);
    document.querySelector("meta[name=theme-color]")?.setAttribute("content", dark.value ? "#1b1e24" : "#f4f5f7");
  });

  // Safari on a phone zooms in on the editor's small text when it gets the focus. This stops that, and there it still
  // lets the user pinch, which it would not in other browsers.
  const meta = document.querySelector<HTMLMetaElement>("meta[name=viewport]");
  if (meta && MAC && navigator.maxTouchPoints > 1) meta.content += ", maximum-scale=1";

  // Safari lays its keyboard over the page and scrolls it, so the page is fitted to what stays visible.
  const viewport = window.visualViewport;
  if (!viewport) return;
  let full = { width: 0, height: 0 };
  const fit = () => {
    if (viewport.scale > 1.01) return;
    if (viewport.width !== full.width || viewport.height > full.height) {
      full = { width: viewport.width, height: viewport.height };
    }
    const typing = document.activeElement?.matches("input, textarea, [contenteditable]") === true;
    root.classList.toggle("keyboard", typing && full.height - viewport.height > KEYBOARD_PX);
    root.style.setProperty("--visible-height", `${viewport.height}px`);
    root.style.setProperty("--visible-top", `${viewport.offsetTop}px`);
  };
  viewport.addEventListener("resize", () => {
    fit();
    if (document.activeElement instanceof HTMLInputElement) document.activeElement.scrollIntoView({ block: "nearest" });
  });
  viewport.addEventListener("scroll", fit);
  fit();
}
