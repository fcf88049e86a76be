import { homedir } from "node:os";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT = resolve(fileURLToPath(import.meta.url), "../../..");
/** Tools that the system lacks, and what the scripts remember between runs. Safe to delete. */
export const TOOLS = resolve(ROOT, ".tools");
export const TARGET = resolve(ROOT, process.env.CARGO_TARGET_DIR || "target");
export const RELEASE = resolve(TARGET, "release");
export const CARGO_HOME = process.env.CARGO_HOME ?? resolve(homedir(), ".cargo");
