// The client's tests, written once for every runtime. Nothing in this folder may use an API of Node or of a page.
import { badInputCases } from "./bad-input.mjs";
import { conformanceCases } from "./conformance.mjs";
import { jobCases } from "./jobs.mjs";
import { searchCases } from "./search.mjs";

const GROUPS = { conformance: conformanceCases, "bad input": badInputCases, jobs: jobCases, search: searchCases };
const CASE_LIMIT_MS = 60_000;

/** Runs one group of cases against what `setup` describes, and gives `{name, error?}` for each. */
export default async function runSuite({ group, setup }) {
  const outcomes = [];
  for (const { name, run } of GROUPS[group](setup)) {
    let timer;
    const hung = new Promise((_, reject) => {
      timer = setTimeout(() => reject(new Error("the case hangs")), CASE_LIMIT_MS);
    });
    try {
      await Promise.race([run(), hung]);
      outcomes.push({ name });
    } catch (error) {
      outcomes.push({ name, error: `${error}\n${error?.stack}` });
    }
    clearTimeout(timer);
  }
  return outcomes;
}
