import { installProbe } from "./probe.mjs";

export { FILE_CASES } from "./files.mjs";
export { PROGRAM_CASES, REAL_WINDOWS_CASES } from "./programs.mjs";

/** Runs cases on the Windows host behind `chain`, each in a fresh folder. */
export async function runCases(t, chain, cases) {
  const probe = await installProbe(await chain.newEnv(), "probe.exe");
  for (const [name, run] of Object.entries(cases)) {
    await t.test(name, { timeout: 120_000 }, async () => run({ chain, probe, env: await chain.newEnv() }));
  }
}
