// The crate `pi-env-screen` on its own, through its example `drive`. That is quick enough for thousands of cases.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { RELEASE, ROOT, RUST_HOMES } from "../support/paths.mjs";

export function buildDriver() {
  // This is the build that `cargo test --workspace` makes too. It also checks for overflows.
  const args = ["build", "--quiet", "--locked", "--workspace", "--example", "drive"];
  execFileSync("cargo", args, { cwd: ROOT, env: { ...process.env, ...RUST_HOMES } });
}

/**
 * Runs steps on a new screen. A step is `{output}`, `{size}` or `{replay: true}`. Returns each with `shown`, the bytes
 * for a viewer, and `answers`, the text for the program.
 */
export function drive({ cols, rows }, steps) {
  const commands = steps.map(({ output, size }) => {
    if (output !== undefined) return `feed ${Buffer.from(output).toString("hex")}`;
    return size ? `resize ${size.cols} ${size.rows}` : "replay";
  });
  const input = [`new ${cols} ${rows}`, ...commands].join("\n");
  const options = { input, encoding: "utf8", maxBuffer: 1 << 28, stdio: "pipe" };
  const replies = execFileSync(join(RELEASE, "../debug/examples/drive"), options).split("\n").slice(1);
  return steps.map((step, index) => {
    const [shown, answers] = replies[index].split(" ").map((hex) => Buffer.from(hex, "hex"));
    return { ...step, shown, answers: answers.toString() };
  });
}
