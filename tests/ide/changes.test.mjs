import assert from "node:assert/strict";
import { chmodSync, existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { becomes, read, SIZES, useStage, writeFiles } from "./ide.mjs";
import { commitAll, git } from "./project.mjs";

const stage = useStage();

/** A repository in which the IDE's git can commit. */
function repository(files) {
  const root = commitAll(stage.folder(files));
  git(root, "config", "user.name", "test");
  git(root, "config", "user.email", "test@example.invalid");
  return root;
}

function setHook(root, script) {
  writeFiles(root, { ".git/hooks/pre-commit": `#!/bin/sh\n${script}\n` });
  chmodSync(join(root, ".git/hooks/pre-commit"), 0o755);
}

function act(ide, row, button) {
  return ide.pressOnHover(ide.change(row), ide.button(button, ide.change(row)));
}

async function switchBranch(ide, typed, option) {
  await ide.touch(ide.page.getByRole("button", { name: /^Switch branch/ }));
  await ide.dialog.getByRole("combobox").fill(typed);
  await ide.touch(ide.dialog.getByRole("option", { name: option, exact: true }));
}

for (const size of Object.keys(SIZES)) {
  test(`on a ${size}, changes are staged, unstaged, discarded, committed on a new branch, pushed and pulled`, async (t) => {
    const root = repository({ "a.txt": "a\n", "deep/er/b.txt": "b\n" });
    const origin = stage.folder({}, "origin");
    git(origin, "init", "-q", "--bare");
    git(root, "remote", "add", "origin", origin);
    const ide = await stage.open(t, root, { size });
    const message = ide.page.getByLabel("Commit message");
    await ide.side("Changes");
    await ide.sees("Nothing has changed");
    // No open folder or file is near these.
    writeFiles(root, { "deep/er/b.txt": "B\n", "deep/er/new.txt": "new\n" });
    await becomes(ide.changes, ["Not staged", "deep/er/b.txt modified", "deep/er/new.txt untracked"]);

    await ide.press("Stage all");
    await act(ide, "deep/er/new.txt added", "Unstage new.txt");
    writeFiles(root, { "a.txt": "mistake\n" });
    await becomes(ide.changes, [
      "Staged",
      "deep/er/b.txt modified",
      "Not staged",
      "a.txt modified",
      "deep/er/new.txt untracked",
    ]);
    await act(ide, "a.txt modified", "Discard a.txt");
    await ide.press("Cancel", ide.dialog);
    assert.equal(read(root, "a.txt"), "mistake\n");
    await ide.press("Discard all");
    await ide.sees("1 new file will be deleted");
    await ide.press("Discard", ide.dialog);
    await becomes(ide.changes, ["Staged", "deep/er/b.txt modified"]);
    assert.deepEqual(
      [read(root, "a.txt"), read(root, "deep/er/b.txt"), readdirSync(join(root, "deep/er"))],
      ["a\n", "B\n", ["b.txt"]],
    );

    await switchBranch(ide, "topic", "Create topic");
    await ide.button("Switch branch: on topic").waitFor();
    setHook(root, "printf '\\033[31mThe hook says no.\\033[0m'; exit 1");
    await message.fill("-m $(touch x)\n\n# Body");
    await ide.press("Commit");
    await becomes(() => ide.page.locator(".program-words").allTextContents(), ["The hook says no."]);
    await ide.reload();
    assert.equal(await message.inputValue(), "-m $(touch x)\n\n# Body");
    setHook(root, "exit 0");
    await ide.press("Commit");
    await becomes(() => message.inputValue(), "");
    await ide.press("Push");
    await ide.sees("Pushed");
    assert.equal(git(origin, "log", "-1", "--format=%B", "topic"), "-m $(touch x)\n\n# Body\n\n");

    const other = stage.folder({}, "other");
    git(other, "clone", "-q", "--branch", "topic", origin, ".");
    writeFiles(other, { "a.txt": "theirs\n" });
    git(other, "commit", "-qam", "Theirs");
    git(other, "push", "-q", "origin", "topic", "topic:review");
    await ide.press("Pull");
    await ide.sees("Pulled");
    assert.equal(read(root, "a.txt"), "theirs\n");
    await switchBranch(ide, "rev", "origin/review");
    await ide.button("Switch branch: on review").waitFor();
    await switchBranch(ide, "", "main");
    await ide.button("Switch branch: on main").waitFor();
    assert.equal(read(root, "a.txt"), "a\n");
  });
}

test("changes are those below the open folder, and a commit names what it takes from outside or leaves unsaved", async (t) => {
  const top = repository({ "outside.txt": "a\n", "app/gone.txt": "gone\n", "app/was.txt": "same\n" });
  const root = join(top, "app");
  writeFiles(top, { "outside.txt": "b\n", "app/new/file.txt": "fresh\n" });
  rmSync(join(root, "gone.txt"));
  git(root, "mv", "was.txt", "is.txt");
  git(top, "add", "outside.txt");
  const ide = await stage.open(t, root);
  await ide.openFile("is.txt");
  await ide.type("unsaved");
  await ide.side("Changes");
  await becomes(ide.changes, ["Staged", "is.txt renamed", "Not staged", "gone.txt deleted", "new/file.txt untracked"]);
  await ide.page.getByLabel("Commit message").fill("Rename");
  await ide.press("Commit");
  await ide.sees("the unsaved text in is.txt");
  await ide.press("Commit", ide.dialog);
  await ide.sees("outside this folder will be committed too: outside.txt");
  await ide.press("Commit", ide.dialog);
  await becomes(ide.changes, ["Not staged", "gone.txt deleted", "new/file.txt untracked"]);
});

test("what is unusual is listed and compared as git has it", async (t) => {
  const root = repository({
    "cached.txt": "c\n",
    "crlf.txt": "one\r\ntwo\r\n",
    "ends.txt": "x\n",
    "old.txt": "renamed\n",
    taken: "file\n",
  });
  git(root, "rm", "-q", "--cached", "cached.txt");
  git(root, "mv", "old.txt", "new.txt");
  for (const name of ["new.txt", "taken"]) rmSync(join(root, name));
  writeFiles(root, {
    "crlf.txt": "one\r\n2\r\n",
    "ends.txt": "x\r\n",
    empty: "",
    "nested/a": "a",
    "taken/precious": "p",
  });
  commitAll(join(root, "nested"));
  const ide = await stage.open(t, root);
  const diffs = {
    "cached.txt deleted": /−\s*c$/,
    "new.txt renamed": /rename from old\.txt/,
    "crlf.txt modified": /−\s*two\s*2\s*\+\s*2$/,
    "ends.txt modified": /−\s*x\s*1\s*\+\s*x␍$/,
    "new.txt deleted": /−\s*renamed$/,
    "taken deleted": /−\s*file$/,
    "cached.txt untracked": /\+\s*c$/,
    "empty untracked": /new file mode 100644, empty/,
    "nested untracked": /a repository of its own/,
    "taken/precious untracked": /\+\s*p/,
  };
  await ide.side("Changes");
  await becomes(ide.changes, ["Staged", ...Object.keys(diffs).toSpliced(2, 0, "Not staged")]);
  for (const [row, text] of Object.entries(diffs)) {
    await ide.change(row).click({ position: { x: 40, y: 10 } });
    await becomes(() => ide.page.locator("#editor").innerText(), text);
  }
  await act(ide, "taken deleted", "Discard taken");
  await ide.sees("would delete untracked files");
  assert.ok(existsSync(join(root, "taken/precious")));
});

test("a merge conflict is resolved and committed, after a hook that hangs was cancelled", async (t) => {
  const root = repository({ "a.txt": "base\n" });
  for (const [branch, text] of [
    ["-c", "theirs"],
    ["--", "main"],
  ]) {
    git(root, "switch", "-q", branch, text);
    writeFiles(root, { "a.txt": `${text}\n` });
    git(root, "commit", "-qam", text);
  }
  assert.throws(() => git(root, "merge", "-q", "theirs"));
  const ide = await stage.open(t, root);
  await ide.side("Changes");
  await ide.change("a.txt in conflict").click({ position: { x: 40, y: 10 } });
  await becomes(ide.text, /^<<<<<<< HEAD/);
  await ide.editor().fill("both\n");
  await ide.save();
  await act(ide, "a.txt in conflict", "Mark as resolved: a.txt");
  await becomes(ide.changes, ["Staged", "a.txt modified"]);

  setHook(root, "touch .git/hanging; sleep 600");
  await ide.page.getByLabel("Commit message").fill("Merge");
  await ide.press("Commit");
  await becomes(() => existsSync(join(root, ".git/hanging")), true);
  await ide.press("Cancel");
  await ide.sees("It was cancelled");
  setHook(root, "exit 0");
  await ide.press("Commit");
  await ide.sees("Committed");
  assert.match(git(root, "log", "-1", "--format=%s %p"), /^Merge \w+ \w+\n/);
});
