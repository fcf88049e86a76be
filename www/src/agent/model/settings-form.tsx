/** Chooses the provider, the model and the key. */
import { effect, useComputed, useSignal } from "@preact/signals";
import { useEffect, useLayoutEffect } from "preact/hooks";
import { Button, Checkbox, Field, Notice } from "../../ui/controls.tsx";
import { explain } from "../../workspace/errors.ts";
import { checkModel } from "./check.ts";
import { MIN_CONTEXT_TOKENS } from "./context-size.ts";
import { DEFAULT_SILENCE_SECONDS } from "./guard.ts";
import { listServedModels, OWN_SERVER, type ServedModel } from "./own-server.ts";
import { PROVIDERS } from "./providers.ts";
import { asksFirst, keyOf, saveSettings, setKey, settings } from "./settings.ts";

const TOO_SMALL = `The agent needs a context of at least ${MIN_CONTEXT_TOKENS} tokens. Start the server with a larger one.`;

export function SettingsForm({ onSaved, onCancel }: { onSaved(): void; onCancel(): void }) {
  const before = settings.value;
  const provider = useSignal(before.provider);
  const model = useSignal(before.model);
  const baseUrl = useSignal(before.baseUrl);
  const contextTokens = useSignal(String(before.contextTokens));
  const approve = useSignal(asksFirst.peek());
  const silenceSeconds = useSignal(String(before.silenceSeconds ?? DEFAULT_SILENCE_SECONDS));
  const key = useSignal("");
  const isKeyTyped = useSignal(false);
  const served = useSignal<ServedModel[]>([]);
  const outcome = useSignal<{ problem?: string } | "testing">();
  const remember = useSignal(false);
  const catalogs = useSignal<Record<string, { id: string; name: string }[] | "failed">>({});
  const catalog = catalogs.value[provider.value] ?? [];
  const own = provider.value === OWN_SERVER;
  const owner = useComputed(() => ({ provider: provider.value, baseUrl: baseUrl.value.trim() }));

  // A stored key belongs to one server, and must not be sent to another. One that was just typed stays.
  // useSignalEffect would wait a frame, in which one server's key could be saved for the next.
  useLayoutEffect(() => {
    const original = { provider: before.provider, baseUrl: before.baseUrl };
    return effect(() => {
      const kept = keyOf(isSameServer(owner.value, original) ? original : owner.value);
      if (isKeyTyped.peek()) return;
      key.value = kept.key;
      if (kept.key) remember.value = kept.remembered;
    });
  }, [before, owner, key, isKeyTyped, remember]);
  useEffect(() => {
    const id = provider.value;
    void PROVIDERS[id]
      ?.load()
      .then(
        (loaded) => loaded.getModels().toSorted((a, b) => a.name.localeCompare(b.name)),
        () => "failed" as const,
      )
      .then((models) => {
        catalogs.value = { ...catalogs.value, [id]: models };
      });
  }, [provider.value, catalogs]);

  const chosen = () => ({
    ...owner.value,
    model: model.value.trim(),
    contextTokens: Number(contextTokens.value),
    silenceSeconds: Number(silenceSeconds.value),
    approve: approve.value,
  });

  async function listModels(withKey: string) {
    const { baseUrl } = owner.value;
    const found = await listServedModels(baseUrl, withKey).catch(() => []);
    if (baseUrl !== owner.value.baseUrl) return;
    served.value = found;
    // The answer comes at any moment, and must not change a field under the user's fingers.
    if (!document.activeElement?.matches("input[inputmode=numeric]")) takeContextSize();
  }

  function takeContextSize() {
    const size = served.value.find(({ id }) => id === model.value.trim())?.contextTokens;
    if (size) contextTokens.value = String(size);
  }

  async function test() {
    outcome.value = "testing";
    if (own) await listModels(key.value.trim());
    if (own && served.value.length === 1) model.value ||= served.value[0]?.id ?? "";
    takeContextSize();
    outcome.value = { problem: await checkModel(chosen(), key.value.trim()).catch(explain) };
  }

  function save(event: Event) {
    event.preventDefault();
    if (own && chosen().contextTokens < MIN_CONTEXT_TOKENS) {
      outcome.value = { problem: TOO_SMALL };
      return;
    }
    setKey(chosen(), key.value.trim(), remember.value);
    saveSettings(chosen());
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
            // The key may still be another server's, so it goes only with a test.
            onChange={() => /^https?:\/\/./.test(owner.value.baseUrl) && void listModels("")}
          />
          <Field label="Model" value={model} required list="served-models" onEdit={takeContextSize} />
          <datalist id="served-models">
            {served.value.map(({ id }) => (
              <option key={id} value={id} />
            ))}
          </datalist>
          <Field
            label="Context window, in tokens"
            value={contextTokens}
            required
            inputMode="numeric"
            pattern="[1-9]\d{2,8}"
            hint="It is filled in if the server tells it."
          />
          <Field
            label="Seconds of silence before trying again"
            value={silenceSeconds}
            required
            inputMode="numeric"
            pattern="[1-9]\d{0,4}"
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
        onEdit={() => {
          isKeyTyped.value = true;
        }}
        hint="It goes from this browser to the provider, and never to the relay or the host."
      />
      <div>
        <Checkbox label="Keep the key after this tab closes" value={remember} />
        <Checkbox label="Ask before commands and writes" value={approve} />
      </div>
      <TestOutcome outcome={outcome.value} />
      <div class="actions">
        <Button onClick={onCancel}>Cancel</Button>
        <Button onClick={test}>Test</Button>
        <button type="submit" class="button primary">
          Save settings
        </button>
      </div>
    </form>
  );
}

/** Only the path of the address may differ. */
function isSameServer(one: { provider: string; baseUrl: string }, other: typeof one): boolean {
  const originOf = ({ baseUrl }: typeof one) => (URL.canParse(baseUrl) ? new URL(baseUrl).origin : baseUrl);
  return one.provider === other.provider && (one.provider !== OWN_SERVER || originOf(one) === originOf(other));
}

function TestOutcome({ outcome }: { outcome?: { problem?: string } | "testing" }) {
  if (!outcome) return null;
  if (outcome === "testing") return <p role="status">Asking the model…</p>;
  return outcome.problem ? <Notice tone="error">{outcome.problem}</Notice> : <p role="status">The model answers.</p>;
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
