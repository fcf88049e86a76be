/** Chooses a branch to switch to, or names a new one. */
import { useSignal } from "@preact/signals";
import { Cloud, GitBranch, GitBranchPlus } from "lucide-preact";
import { useEffect } from "preact/hooks";
import { showDialog } from "../ui/dialog.tsx";
import { type Choice, Picker } from "../ui/picker.tsx";
import { explain } from "../workspace/errors.ts";
import type { Branch, Operations } from "./operations.ts";

const SHOWN = 200;

type Close = (run?: () => unknown) => void;

export async function pickBranch(operations: Operations): Promise<void> {
  const run = await showDialog<() => unknown>(
    "Switch branch",
    (close) => <BranchPicker {...{ operations, close }} />,
    "picker",
  );
  run?.();
}

function BranchPicker({ operations, close }: { operations: Operations; close: Close }) {
  const query = useSignal("");
  const branches = useSignal<Branch[]>();
  const note = useSignal<string | undefined>("Listing…");
  useEffect(() => {
    operations.branches().then(
      (listed) => {
        [branches.value, note.value] = [listed, undefined];
      },
      (error) => {
        note.value = explain(error);
      },
    );
  }, [operations, branches, note]);

  const choice = (text: string, Icon: typeof Cloud, run: () => unknown): Choice => ({
    key: text,
    pick: () => close(run),
    content: (
      <>
        <Icon />
        <span class="clip">{text}</span>
      </>
    ),
  });
  const typed = query.value.trim();
  const choices = (branches.value ?? [])
    .filter(({ name }) => name.toLowerCase().includes(typed.toLowerCase()))
    .sort((a, b) => Number(b.name === typed) - Number(a.name === typed))
    .slice(0, SHOWN)
    .map((branch) => choice(branch.name, branch.isRemote ? Cloud : GitBranch, () => operations.switchTo(branch)));
  if (typed && branches.value?.every(({ name }) => name !== typed)) {
    choices.push(choice(`Create ${typed}`, GitBranchPlus, () => operations.createBranch(typed)));
  }
  return (
    <Picker
      label="Branch"
      placeholder="A branch, or a name for a new one"
      note={note.value}
      pending={note.value === "Listing…"}
      {...{ query, choices, close }}
    />
  );
}
