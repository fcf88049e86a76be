/** Every case. No sandbox shows this folder, since it holds the judges and the solutions. */
import type { Case } from "../case.ts";
import { auditCases } from "./audit.ts";
import { CODING_CASES } from "./coding.ts";
import { PRODUCT_CASES } from "./product.ts";
import { SMOKE } from "./smoke.ts";

export function allCases(): Case[] {
  return [SMOKE, ...CODING_CASES, ...PRODUCT_CASES, ...auditCases()];
}
