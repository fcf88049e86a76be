// npm run build [-- daemon relay wasm client ide]
import { build } from "./lib/parts.mjs";
import { main } from "./lib/shell.mjs";

const parts = process.argv.slice(2);
await main(() => build(parts.length > 0 ? parts : undefined));
