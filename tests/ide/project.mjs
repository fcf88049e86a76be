// A small git repository with a failing test, and the script of a model that fixes it.
import { execFileSync } from "node:child_process";

export const CART = `import { rateOf } from "./discounts.js";

/** Prices are whole cents, so that sums are exact. */
export class Cart {
  #items = [];

  add(name, cents, quantity = 1) {
    if (!Number.isInteger(cents)) {
      throw new TypeError(\`\${name}: a price is in cents\`);
    }
    this.#items.push({ name, cents, quantity });
    return this;
  }

  get subtotal() {
    let sum = 0;
    for (const item of this.#items) {
      sum += item.cents;
    }
    return sum;
  }

  total(code) {
    return Math.round(this.subtotal * (1 - rateOf(code)));
  }
}
`;

const FILES = {
  ".gitignore": "node_modules/\n",
  "README.md": "# Checkout\n\nA cart with discounts.\n",
  "package.json": '{\n  "name": "checkout",\n  "type": "module"\n}\n',
  "src/cart.js": CART,
  "src/discounts.js": "const RATES = { SPRING: 0.2 };\n\nexport const rateOf = (code) => RATES[code] ?? 0;\n",
  "test/cart.js": `import { Cart } from "../src/cart.js";

function check(name, actual, expected) {
  const passed = actual === expected;
  console.log(passed ? "\\x1b[32mpass\\x1b[0m" : "\\x1b[31mFAIL\\x1b[0m", name);
  if (!passed) process.exitCode = 1;
}

check("an empty cart is free", new Cart().total(), 0);
check("a code takes 10% off", new Cart().add("tea", 500).total("SPRING"), 450);
check("quantities count", new Cart().add("tea", 500, 3).total(), 1500);
`,
};

export const TEST = "node test/cart.js";

export function git(root, ...args) {
  const identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"];
  const env = { PATH: process.env.PATH, HOME: root, GIT_CONFIG_NOSYSTEM: "1" };
  return execFileSync("git", [...identity, ...args], { cwd: root, env, encoding: "utf8", stdio: "pipe" });
}

export function commitAll(root) {
  git(root, "-c", "init.defaultBranch=main", "init", "-q");
  git(root, "add", "-A");
  git(root, "commit", "-q", "-m", "Start");
  return root;
}

/** Two of its three tests fail: one for the rate in discounts.js, one for the quantity in cart.js. */
export const createProject = (stage, more) => commitAll(stage.folder({ ...FILES, ...more }, "checkout"));

const EDIT = { oldText: "sum += item.cents;", newText: "sum += item.cents * item.quantity;" };

/** Its last words depend on what the tests really printed. */
export const FIXING = [
  { toolCalls: [{ name: "bash", arguments: { command: TEST } }] },
  { toolCalls: [{ name: "read", arguments: { path: "src/cart.js" } }] },
  {
    text: "`subtotal` adds each price once, whatever the **quantity**.",
    toolCalls: [{ name: "edit", arguments: { path: "src/cart.js", edits: [EDIT] } }],
  },
  { toolCalls: [{ name: "bash", arguments: { command: TEST } }] },
  ({ messages }) => ({
    text:
      JSON.stringify(messages.at(-1)).match(/pass/g)?.length === 3
        ? "All three tests pass now."
        : "A test still fails.",
  }),
];
