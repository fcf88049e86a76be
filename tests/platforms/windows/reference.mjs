// Runs in Node for Windows, and prints what each step gives in Pi Durable's own env.
import { NodeExecutionEnv } from "@earendil-works/pi-durable/env/node";
import { observe } from "./steps.mjs";

console.log(JSON.stringify(await observe(new NodeExecutionEnv({ cwd: process.cwd() }))));
