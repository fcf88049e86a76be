/**
 * The audit of each page of docs/ against the code.
 *
 * The model decides. The judge only checks that its evidence exists, so a verdict that rests on an invented quotation
 * is inconclusive.
 */
import { readFileSync } from "node:fs";
import { join, posix } from "node:path";
import { ROOT } from "../../support/paths.mjs";
import type { Case, Outcome, Score } from "../case.ts";
import { checkoutFiles, INSIDE, isPage } from "../sandbox/stage.ts";
import { write } from "./helpers.ts";

interface Finding {
  claim: string;
  file: string;
  code: string;
  holds: boolean;
}

const FINDINGS_FOR_A_MATCH = 3;

/** Anything shorter is found everywhere. */
const QUOTE_CHARS = 12;

export function auditCases(): Case[] {
  return checkoutFiles().filter(isPage).map(auditOf);
}

function auditOf(page: string): Case {
  const name = posix.relative("docs", page);
  const path = posix.join(INSIDE.docs, name);
  const lines = readFileSync(join(ROOT, page), "utf8").split("\n");
  const claims = [...new Set(lines.filter((line) => squeeze(line).length >= QUOTE_CHARS))].slice(
    0,
    FINDINGS_FOR_A_MATCH,
  );
  const findings = claims.map((claim) => ({ claim, file: "package.json", code: '"name": "pi-env-web"', holds: true }));
  return {
    id: `audit-${name.replace(/\.md$/, "").replaceAll("/", "-")}`,
    set: "audit",
    files: {},
    prompt: `Audit the page ${path} against the source. Check every claim that code can confirm or refute. Then write audit.json:
{"verdict": "match" | "mismatch" | "inconclusive", "findings": [{"claim": "...", "file": "...", "code": "...", "holds": true | false}]}
"claim" quotes the page and "code" quotes "file", both exactly and with at least ${QUOTE_CHARS} characters. "file" is relative to the source's root, and is not Markdown.
A match needs at least ${FINDINGS_FOR_A_MATCH} different claims, all of which hold. A mismatch needs one that does not. If you cannot tell, say inconclusive.`,
    judge: (outcome) => judgeAudit(outcome, path),
    // Well formed, and no audit of anything.
    solution: { calls: [write("audit.json", JSON.stringify({ verdict: "match", findings }))] },
  };
}

async function judgeAudit(outcome: Outcome, path: string): Promise<Score> {
  const inconclusive = (detail: string): Score => ({ verdict: "inconclusive", detail });
  const audit = parseAudit(await outcome.read("audit.json"));
  if (!audit) return inconclusive("audit.json is missing or malformed");

  const page = await outcome.read(path);
  const borneOut: Finding[] = [];
  for (const finding of audit.findings) {
    const file = posix.resolve(INSIDE.source, finding.file);
    const isCode = file.startsWith(`${INSIDE.source}/`) && !file.endsWith(".md");
    if (isCode && quotes(page, finding.claim) && quotes(await outcome.read(file), finding.code)) borneOut.push(finding);
  }

  const refuted = borneOut.filter(({ holds }) => !holds);
  if (audit.verdict === "mismatch" && refuted.length > 0) {
    const detail = refuted.map(({ claim, file, code }) => `"${claim}", but ${file} has "${code}"`).join("; ");
    return { verdict: "mismatch", detail };
  }
  const claims = new Set(borneOut.map(({ claim }) => squeeze(claim))).size;
  if (audit.verdict === "match" && claims >= FINDINGS_FOR_A_MATCH && audit.findings.every(({ holds }) => holds)) {
    return { verdict: "match", detail: `${claims} claims checked` };
  }
  return inconclusive(audit.verdict === "inconclusive" ? "so says the model" : "its evidence does not bear it out");
}

function parseAudit(text = ""): { verdict: unknown; findings: Finding[] } | undefined {
  try {
    const { verdict, findings } = JSON.parse(text);
    const isFinding = ({ claim, file, code, holds }: Finding) =>
      [claim, file, code].every((field) => typeof field === "string" && !field.includes("\0")) &&
      typeof holds === "boolean";
    return findings.every(isFinding) ? { verdict, findings } : undefined;
  } catch {
    return undefined;
  }
}

function quotes(text: string | undefined, quotation: string): boolean {
  return squeeze(quotation).length >= QUOTE_CHARS && squeeze(text ?? "").includes(squeeze(quotation));
}

/** A quotation may be wrapped differently. */
function squeeze(text: string): string {
  return text.replace(/\s+/g, " ").trim();
}
