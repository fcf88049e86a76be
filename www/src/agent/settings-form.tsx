/** Chooses the provider, the model and the key. */
import { effect, useComputed, useSignal } from "@preact/signals";
import { useEffect, useLayoutEffect } from "preact/hooks";
import { Button, Checkbox, Field, Notice } from "../ui/controls.tsx";
import { PROVIDERS } from "./providers.ts";
import { keyOf, OWN_SERVER, setKey, settings } from "./settings.ts";

export function SettingsForm({ onSaved, onCancel }: { onSaved(): void; onCancel(): void }) {
  const before = settings.value;
  const provider = useSignal(before.provider);
  const model = useSignal(before.model);
  const baseUrl = useSignal(before.baseUrl);
  const contextTokens = useSignal(String(before.contextTokens));
  const approve = useSignal(before.approve);
  const key = useSignal("");
  const remember = useSignal(false);
  const catalogs = useSignal<Record<string, { id: string; name: string }[] | "failed">>({});
  const catalog = catalogs.value[provider.value] ?? [];
  const own = provider.value === OWN_SERVER;
  const owner = useComputed(() => ({ provider: provider.value, baseUrl: baseUrl.value.trim() }));

  // Not useSignalEffect, which waits a frame: one server's key could be saved for the next.
  useLayoutEffect(
    () =>
      effect(() => {
        const kept = keyOf(owner.value);
        key.value = kept.key;
        remember.value = kept.remembered;
      }),
    [owner, key, remember],
  );
  useEffect(() => {
    const chosen = provider.value;
    void PROVIDERS[chosen]
      ?.load()
      .then(
        (loaded) => loaded.getModels().toSorted((a, b) => a.name.localeCompare(b.name)),
        () => "failed" as const,
      )
      .then((models) => {
        catalogs.value = { ...catalogs.value, [chosen]: models };
      });
  }, [provider.value, catalogs]);

  function save(event: Event) {
    event.preventDefault();
    const chosen = {
      ...owner.value,
      model: model.value.trim(),
      contextTokens: Number(contextTokens.value),
      approve: approve.value,
    };
    setKey(chosen, key.value.trim(), remember.value);
    settings.value = chosen;
    onSaved();
  }

  return (
    <form class="scroll stack agent-settings" onSubmit={save}>
      <Select
        label="Provider"
        value={provider.value}
        options={[
          ...Object.entries(PROVIDERS).map(([id, { name }]) => ({ id, name })),
          { id: OWN_SERVER, name: "OpenAI-compatible server" },
        ]}
        onChange={(id) => {
          provider.value = id;
          model.value = id === before.provider ? before.model : "";
        }}
      />
      {own ? (
        <>
          <Field
            label="Base URL"
            value={baseUrl}
            required
            inputMode="url"
            pattern="\s*https?://.+"
            placeholder="http://localhost:11434/v1"
            hint={`This browser calls it, so it must allow the origin ${location.origin}.`}
          />
          <Field label="Model" value={model} required />
          <Field
            label="Context window, in tokens"
            value={contextTokens}
            required
            inputMode="numeric"
            pattern="[1-9]\d{2,8}"
          />
        </>
      ) : catalog === "failed" ? (
        <Notice tone="error">Its list of models did not load. Reload the page once you are online.</Notice>
      ) : (
        <Select
          label="Model"
          value={model.value}
          options={[{ id: "", name: "Choose a model" }, ...catalog]}
          onChange={(id) => {
            model.value = id;
          }}
        />
      )}
      <Field
        label="API key"
        value={key}
        secret
        required={!own}
        hint="It goes from this browser to the provider, and never to the relay or the host."
      />
      <div>
        <Checkbox label="Keep the key after this tab closes" value={remember} />
        <Checkbox label="Ask before commands and writes" value={approve} />
      </div>
      <div class="actions">
        <Button onClick={onCancel}>Cancel</Button>
        <button type="submit" class="button primary">
          Save settings
        </button>
      </div>
    </form>
  );
}

function Select(props: {
  label: string;
  value: string;
  options: { id: string; name: string }[];
  onChange(id: string): void;
}) {
  const id = `agent-${props.label}`;
  return (
    <div class="field">
      <label for={id}>{props.label}</label>
      <select id={id} required value={props.value} onChange={(event) => props.onChange(event.currentTarget.value)}>
        {props.options.map(({ id, name }) => (
          <option key={id} value={id}>
            {name}
          </option>
        ))}
      </select>
    </div>
  );
}
