import assert from "node:assert/strict";
import { openProcess, openTerminal } from "pi-env-web";
import { context, getOrThrow } from "../support/index.mjs";
import { abortable, times } from "./host.mjs";

/** Opens and finishes 100 calls, readers and programs at once, in each way that one can end. It needs a file `f`. */
export async function churn(connection, env) {
  const fails = async (call, code) => assert.equal((await call).error?.code, code);
  const reader = async (opening, use) => {
    const opened = getOrThrow(await opening);
    getOrThrow(await use(opened));
    await opened.close(context);
  };
  const abandoned = (call) => {
    const { abort, context } = abortable();
    const result = call(context);
    abort();
    return fails(result, "aborted");
  };
  const program = { cwd: env.cwd, argv: ["cat"] };
  await Promise.all([
    ...times(20, () => env.readTextFile("f", context).then(getOrThrow)),
    ...times(10, () => env.listDir(".", context).then(getOrThrow)),
    ...times(10, (index) => env.writeFile(`written-${index}`, "text", context).then(getOrThrow)),
    ...times(10, () => fails(env.readTextFile("none", context), "not_found")),
    ...times(10, () => reader(env.openBinaryReader("f", {}, context), (file) => file.read(0, 9, context))),
    ...times(10, () => reader(env.openTextLineReader("f", context), (file) => file.readLine(context))),
    ...times(10, () => reader(env.openDirReader(".", context), (folder) => folder.next(1, context))),
    ...times(6, () => abandoned((context) => env.openBinaryReader("f", {}, context))),
    ...times(5, () => abandoned((context) => env.openDirReader(".", context))),
    ...times(3, () => env.exec(["true"], {}, context).then(getOrThrow)),
    fails(env.exec(["/none"], {}, context), "spawn_error"),
    abandoned((context) => env.exec(["sleep", "600"], {}, context)),
    env.saveFile("saved", "text", {}, context).then(getOrThrow),
    env.watch([{ path: "." }], () => {}, context).then((result) => getOrThrow(result).stop(context)),
    openProcess(connection, { ...program, onStdout() {} }).then((process) => process.close()),
    openTerminal(connection, { ...program, cols: 80, rows: 24, onData() {} }).then((terminal) => terminal.close()),
  ]);
}
