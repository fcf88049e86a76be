// npm's `prepare` hook: builds the client for `npm pack`, and for `npm install` of a git URL.
import { realpathSync } from "node:fs";
import { build } from "./lib/parts.mjs";
import { ROOT } from "./lib/paths.mjs";
import { main } from "./lib/shell.mjs";

const { npm_command: command, npm_config_local_prefix: project } = process.env;
// The hook also runs after installing this checkout's own dependencies, which should stay quick and need no Rust.
const installsHere = (command === "install" || command === "ci") && project && realpathSync(project) === ROOT;
if (!installsHere) await main(() => build(["client"]));
