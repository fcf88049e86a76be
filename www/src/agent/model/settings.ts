/** The choice of model. Keys are kept apart from it, and leave the browser only for the model's own server. */
import { signal } from "@preact/signals";
import { AgentSettings, ApiKeys } from "../../storage/formats.ts";
import { load, stored } from "../../storage/stored.ts";
import { OWN_SERVER } from "./own-server.ts";

export const settings = stored<AgentSettings>("localStorage", "agent", AgentSettings, {
  provider: "anthropic",
  model: "",
  baseUrl: "",
  contextTokens: 128_000,
  approve: true,
});

/** The setting `approve`, as any tab has last saved it. The model stays each tab's own until a reload. */
export const asksFirst = signal(settings.value.approve);

export function saveSettings(chosen: AgentSettings): void {
  settings.value = chosen;
  asksFirst.value = chosen.approve;
}

const tabKeys = stored("sessionStorage", "api-keys", ApiKeys, {});
const deviceKeys = stored("localStorage", "api-keys", ApiKeys, {});

addEventListener("storage", () => {
  asksFirst.value = load("localStorage", "agent", AgentSettings)?.approve ?? asksFirst.value;
  // A key that another tab has removed would otherwise be written back.
  const current = load("localStorage", "api-keys", ApiKeys) ?? {};
  if (JSON.stringify(current) !== JSON.stringify(deviceKeys.value)) deviceKeys.value = current;
});

type Owner = Pick<AgentSettings, "provider" | "baseUrl">;

/** By URL for the user's own server, so that a key never follows a change of address. */
const slotOf = ({ provider, baseUrl }: Owner) => (provider === OWN_SERVER ? baseUrl : provider);

export function keyOf(owner: Owner): { key: string; remembered: boolean } {
  const find = (keys: Record<string, string>) => (Object.hasOwn(keys, slotOf(owner)) ? keys[slotOf(owner)] : undefined);
  const remembered = find(deviceKeys.value);
  return { key: remembered ?? find(tabKeys.value) ?? "", remembered: remembered !== undefined };
}

export function setKey(owner: Owner, key: string, remember: boolean): void {
  for (const keys of [tabKeys, deviceKeys]) {
    const { [slotOf(owner)]: _, ...rest } = keys.value;
    keys.value = key && keys === (remember ? deviceKeys : tabKeys) ? { ...rest, [slotOf(owner)]: key } : rest;
  }
}

export function hasModel(): boolean {
  const chosen = settings.value;
  return chosen.model !== "" && (chosen.provider === OWN_SERVER || keyOf(chosen).key !== "");
}
