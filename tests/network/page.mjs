// The page of the Chromium tests: a shell that a reload finds again, and a command in the background.
import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
import { attachTerminal, connect, listTerminals, openTerminal, RemoteExecutionEnv } from "pi-env-web";

const seen = { states: [], screen: "", replayed: "", output: "", result: undefined };
let env;
let shell;

globalThis.app = {
  seen,

  async start({ cwd, ...options }) {
    const connection = connect({ ...options, resume: sessionStorage.getItem("ticket") });
    connection.onStateChange(({ status }) => seen.states.push(status));
    env = new RemoteExecutionEnv({ connection, id: "host", cwd });
    const onData = (bytes, { replay }) => {
      seen[replay ? "replayed" : "screen"] += new TextDecoder().decode(bytes);
    };
    const [kept] = await listTerminals(connection);
    shell = kept
      ? await attachTerminal(connection, kept.name, { onData })
      : await openTerminal(connection, { cwd, argv: ["sh"], cols: 80, rows: 24, keep: "shell", onData });
    sessionStorage.setItem("ticket", connection.ticket());
    return shell.pid;
  },

  type(text) {
    shell.write(text);
  },

  run(command) {
    env.exec(command, { onOutput: (text) => (seen.output += text) }, context).then((result) => {
      seen.result = result.ok ? result.value.exitCode : result.error.message;
    });
  },
};
