// The package's types are a promise to its users, so a change to them must be made on purpose.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Extractor, ExtractorConfig } from "@microsoft/api-extractor";
import { ROOT, tempDir } from "../support/index.mjs";

/** All that an entry exports, and the types that those mention, without comments. */
function describeApi(entry, file) {
  const folder = tempDir("api");
  const types = join(ROOT, "dist/types", `${file}.d.ts`);
  const compilerOptions = { target: "esnext", module: "preserve", strict: true, skipLibCheck: true, types: [] };
  const config = ExtractorConfig.prepare({
    configObjectFullPath: undefined,
    packageJsonFullPath: join(ROOT, "package.json"),
    configObject: {
      projectFolder: ROOT,
      mainEntryPointFilePath: types,
      newlineKind: "lf",
      compiler: { overrideTsconfig: { compilerOptions, files: [types] } },
      apiReport: {
        enabled: true,
        reportFileName: entry,
        reportFolder: folder,
        reportTempFolder: folder,
        includeForgottenExports: true,
      },
    },
  });
  Extractor.invoke(config, {
    localBuild: true,
    messageCallback: (message) => Object.assign(message, { handled: true }),
  });
  const [, report] = readFileSync(join(folder, `${entry}.api.md`), "utf8").split("```ts");
  return `${report.replace(/^\s*(\/\/|```).*\n?/gm, "").trim()}\n`;
}

for (const [entry, file] of Object.entries({ index: "index", otel: "otel", durable: "durable/index" })) {
  test(`the types of ${entry} are those of the snapshot; UPDATE_SNAPSHOTS=1 accepts a change`, () => {
    const snapshot = join(import.meta.dirname, `${entry}.snapshot.txt`);
    const api = describeApi(entry, file);
    assert.match(api, /export (function|const)/);
    if (process.env.UPDATE_SNAPSHOTS) writeFileSync(snapshot, api);
    assert.equal(api, readFileSync(snapshot, "utf8"));
  });
}
