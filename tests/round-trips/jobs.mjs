// The calls whose round trips count, for the test here and for the benchmark. It runs in Node, in a page and in a worker.
import { BACKGROUND_CONTEXT as context } from "@earendil-works/chord/context";
import { getOrThrow } from "@earendil-works/pi-durable/env";
import { createEditTool, createReadTool, createWriteTool } from "@earendil-works/pi-durable/tools";

const lines = (count) =>
  Array.from({ length: count }, (_, n) => `export const value${n} = compute(${(n * 7919) % 1000}, "item");`.padEnd(63));
const [SMALL, LARGE] = [lines(600), lines(16_384)];

export async function prepare(env) {
  getOrThrow(await env.writeFile("small.ts", SMALL.join("\n"), context));
  getOrThrow(await env.writeFile("large.ts", `${LARGE.join("\n")}\n`, context));
  for (const name of ["edited.ts", "written.ts"]) getOrThrow(await env.writeFile(name, "let a = 1;\n", context));
}

const useTool = (create, input) => async (env) => (await create().execute(input, { env }, context)).output[0].text;

/** `run` gives what `expected` says. */
export const JOBS = [
  {
    name: "read tool, 600 lines",
    target: 2,
    run: useTool(createReadTool, { path: "small.ts" }),
    expected: SMALL.join("\n"),
  },
  {
    name: "read tool, 100 lines from the middle of 1 MiB",
    target: 4,
    run: useTool(createReadTool, { path: "large.ts", offset: 8001, limit: 100 }),
    expected: LARGE.slice(8000, 8100).join("\n"),
  },
  {
    name: "edit tool",
    target: 4,
    run: useTool(createEditTool, { path: "edited.ts", edits: [{ oldText: "let", newText: "let " }] }),
    expected: "Successfully replaced 1 block(s) in edited.ts.",
  },
  {
    name: "write tool",
    target: 2,
    run: useTool(createWriteTool, { path: "written.ts", content: SMALL.join("\n") }),
    expected: "Successfully wrote to written.ts",
  },
  {
    name: "readTextFile of a small file",
    target: 1,
    run: async (env) => getOrThrow(await env.readTextFile("small.ts", context)),
    expected: SMALL.join("\n"),
  },
  {
    name: "listDir of a small folder",
    target: 1,
    run: async (env) => getOrThrow(await env.listDir(".", context)).map((entry) => entry.name),
    expected: ["edited.ts", "large.ts", "small.ts", "written.ts"],
  },
  {
    name: "readTextLines of 1 MiB",
    target: 4,
    run: async (env) => getOrThrow(await env.readTextLines("large.ts", undefined, context)),
    expected: LARGE,
  },
];
