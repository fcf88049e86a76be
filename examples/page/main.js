import { BACKGROUND_CONTEXT, withAbortSignal } from "@earendil-works/chord/context";
import { connect, RemoteExecutionEnv } from "pi-env-web";

const form = document.querySelector("form");
const output = document.querySelector("pre");
const status = document.querySelector("[role=status]");
const { run, stop } = form.elements;

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const { url, token, target, command } = Object.fromEntries(new FormData(form));
  const abort = new AbortController();
  stop.onclick = () => abort.abort();
  [run.disabled, stop.disabled] = [true, false];
  output.replaceChildren();

  // An application keeps one connection for as long as it is open: each costs an ssh login.
  const connection = connect({ url, token, target });
  connection.onStateChange(() => {
    status.textContent = connection.state.status;
  });
  const env = new RemoteExecutionEnv({ connection, id: `pi-env:${target}`, cwd: "~" });
  const context = withAbortSignal(abort.signal, BACKGROUND_CONTEXT);
  const result = await env.exec(command, { onOutput: (text) => output.append(text) }, context);
  await connection.close();

  status.textContent = result.ok ? `Exit code ${result.value.exitCode}` : `Failed: ${result.error.message}`;
  [run.disabled, stop.disabled] = [false, true];
});
