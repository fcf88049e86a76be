// Search on a daemon without host tools, on hosts that lack one program or another.
import { existsSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { delimiter, join } from "node:path";
import { test } from "node:test";
import { tempDir, which } from "../support/index.mjs";
import { becomes, useStage } from "./ide.mjs";
import { commitAll } from "./project.mjs";

/** The host's whole PATH. */
const programs = tempDir("programs");
const linked = new Set();
for (const folder of process.env.PATH.split(delimiter).filter((each) => each.startsWith("/") && existsSync(each))) {
  for (const name of readdirSync(folder).filter((each) => !linked.has(each))) {
    symlinkSync(join(folder, name), join(programs, name));
    linked.add(name);
  }
}

const stage = useStage({ features: "", sshd: { env: { PATH: programs } } });

const FILES = {
  "a.txt": "nothing\nA Needle here\nneedles\n",
  "dir/new\nline:7:": "needle\r\n",
  binary: "\0needle",
  "many.txt": "hay\n".repeat(3000),
};

const HOSTS = [
  { tool: "rg", lacks: [] },
  { tool: "git grep", lacks: ["rg"], repository: true },
  { tool: "grep", lacks: ["rg"] },
  { tool: "grep", lacks: ["rg", "git"], repository: true },
];

for (const { tool, lacks, repository } of HOSTS) {
  test(`${repository ? "in" : "outside"} a repository, without [${lacks}], ${tool} does the search`, async (t) => {
    const root = stage.folder(FILES);
    if (repository) commitAll(root);
    for (const name of lacks) rmSync(join(programs, name));
    t.after(() => {
      for (const name of lacks) symlinkSync(which(name), join(programs, name));
    });
    const ide = await stage.open(t, root);
    const field = ide.page.getByLabel("Search in files");
    await ide.side("Search");

    await field.fill("needle");
    await ide.sees(`3 lines in 2 files, by ${tool}`);
    const rows = ["a.txt 2", "2A Needle here", "3needles", "new␊line:7: dir1", "1needle"];
    await becomes(() => ide.page.getByRole("tree", { name: "Matches" }).getByRole("treeitem").allTextContents(), rows);
    await ide.press("Whole word");
    await ide.sees("2 lines in 2 files");
    await ide.press("Match case");
    await ide.sees("1 line in 1 file");

    await ide.press("Regular expression");
    await field.fill("(h|z)a+y");
    await ide.sees("The first 2,000 lines in 1 file");
    await field.fill("(unclosed");
    await becomes(() => ide.page.getByRole("alert").innerText(), /unclosed group|Unmatched|parenthes/);
  });
}
