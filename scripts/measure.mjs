// Builds, gets the tools of the program's area if it has one, and runs it on a Node that Pi Durable supports.
import { spawn } from "node:child_process";
import { basename, dirname } from "node:path";
import { prepareAreas, readArea } from "./lib/areas.mjs";
import { build } from "./lib/parts.mjs";
import { main, supervise } from "./lib/shell.mjs";

const [program = "", ...args] = process.argv.slice(2);
await main(async () => {
  await prepareAreas([readArea(basename(dirname(program)))]);
  await build();
  process.exitCode = await supervise(spawn("node", [program, ...args], { stdio: "inherit" }));
});
