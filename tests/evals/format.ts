/** A report and its progress lines, as text for a terminal. */
import { nameOf } from "./plan.ts";
import type { Block, Comparison, Figures, Report, Unpaired } from "./report.ts";
import { MEASURES, type Observation } from "./results.ts";

export const SCRIPTED_NOTICE = "SCRIPTED MODEL: this run checks the runner. None of its figures is an eval result.";

const COLUMNS = {
  tokens: { label: "tokens", digits: 0 },
  toolCalls: { label: "tool calls", digits: 1 },
  seconds: { label: "seconds", digits: 1 },
  cost: { label: "cost, USD", digits: 4 },
};

export function formatReport(report: Report): string {
  const blocks = [
    [`Model ${report.model}, plan ${report.plan}`],
    ...report.comparisons.map(formatComparison),
    ...report.unpaired.map(formatUnpaired),
    ...(report.scripted ? [[SCRIPTED_NOTICE]] : []),
  ];
  return `${blocks.map((lines) => lines.join("\n")).join("\n\n")}\n`;
}

export function formatProgress(observation: Observation, done: number, total: number): string {
  const word = observation.status === "scored" ? observation.verdict : observation.status;
  const limit = observation.limit ? ` at its limit of ${observation.limit}` : "";
  return `[${done}/${total}] ${nameOf(observation)}: ${word}${limit}${brief(observation.detail)}`;
}

function formatComparison({ set, arms, pairs, blocked, figures }: Comparison): string[] {
  const title = `${set}: ${arms.control} against ${arms.treatment}, ${pairs} ${pairs === 1 ? "pair" : "pairs"}`;
  if (figures) return [title, row("", arms.control, arms.treatment, "difference"), ...formatFigures(figures)];
  const blockedPairs = new Set(blocked.map((block) => `${block.case} ${block.run}`)).size;
  return [title, `  no pass rate: ${blockedPairs} blocked`, ...blocked.map(formatBlock)];
}

function formatFigures({ passRate, lift, onlyPassed, means, flags, flaky }: Figures): string[] {
  const percent = (rate: number) => `${(rate * 100).toFixed(1)}%`;
  const signed = (value: number, digits: number) => `${value > 0 ? "+" : ""}${value.toFixed(digits)}`;
  const measured = MEASURES.map((name) => {
    const [mean, { label, digits }] = [means[name], COLUMNS[name]];
    if (!mean) return row(label, "unknown", "unknown", "");
    const cells = [mean.control.toFixed(digits), mean.treatment.toFixed(digits)];
    return `${row(label, ...cells, signed(mean.treatment - mean.control, digits))}  (mean of ${mean.pairs})`;
  });
  return [
    `${row("pass rate", percent(passRate.control), percent(passRate.treatment), signed(lift * 100, 1))}  (lift, points)`,
    row("passed alone", String(onlyPassed.control), String(onlyPassed.treatment)),
    ...measured,
    `  flags: ${flags.join(", ") || "none"}${flaky.length > 0 ? ` (${flaky.join(", ")})` : ""}`,
  ];
}

function formatUnpaired({ set, scores, blocked }: Unpaired): string[] {
  const lines = scores.map(({ case: id, verdict, detail }) => `  ${id}: ${verdict}${brief(detail)}`);
  return [`${set}:`, ...lines, ...blocked.map(formatBlock)];
}

function formatBlock({ case: id, run, arm, reason, detail }: Block): string {
  return `  blocked: ${id}, run ${run}: ${arm} is ${reason}${brief(detail)}`;
}

function row(label: string, ...cells: string[]): string {
  return `  ${label.padEnd(14)}${cells.map((cell) => cell.padStart(14)).join("")}`.trimEnd();
}

/** A detail may quote the agent's output, escape sequences and all. */
function brief(detail: string | undefined): string {
  return detail ? ` (${detail.replace(/[\p{Cc}\s]+/gu, " ").slice(0, 200)})` : "";
}
