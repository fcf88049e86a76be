// What Changes shows from the status of only the edited paths, against the whole status that follows it.
import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { parseStatus, STATUS_OF, withEdits } from "../../www/src/git/status.ts";
import { tempDir } from "../support/index.mjs";
import { writeFiles } from "./ide.mjs";
import { commitAll, git } from "./project.mjs";

test("after an edit, the rows and their order are already those of the whole status", () => {
  const root = tempDir("edits");
  writeFiles(root, { a: "a", "d/b": "b", "d/c": "c", m: "to be moved", z: "z" });
  commitAll(root);
  git(root, "mv", "m", "n");
  const statusOf = (...paths) => parseStatus(git(root, ...STATUS_OF.slice(1), ...paths), root).changes;
  const rowsOf = (changes) => ["staged", "unstaged"].flatMap((name) => changes.filter(({ group }) => group === name));

  // `null` deletes.
  const edits = [
    { z: "Z" },
    { "*": "new" },
    { a: "A", "d/new": "new" },
    { n: "moved and edited" },
    { z: "z" },
    { d: null },
  ];
  for (const edit of edits) {
    const before = statusOf(".");
    for (const [path, content] of Object.entries(edit)) {
      if (content === null) rmSync(join(root, path), { recursive: true });
      else writeFiles(root, { [path]: content });
    }
    const edited = Object.keys(edit).map((path) => join(root, path));
    const shown = withEdits(before, edited, statusOf(...edited));
    assert.notDeepEqual(rowsOf(shown), rowsOf(before));
    assert.deepEqual(rowsOf(shown), rowsOf(statusOf(".")), JSON.stringify(edit));
  }
});
