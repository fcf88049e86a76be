/** The sandbox's methods on files. */
import type { Experimental_SandboxSession as Sandbox } from "ai";
import type { RemoteExecutionEnv } from "pi-env-web";
import { orNull, orThrow } from "./results.ts";

export function filesOf(env: RemoteExecutionEnv): Omit<Sandbox, "description" | "spawn" | "run"> {
  const readBinaryFile: Sandbox["readBinaryFile"] = ({ path, abortSignal: signal }) =>
    orNull(env.readBinaryFile(path, { signal }));
  const writeBinaryFile: Sandbox["writeBinaryFile"] = ({ path, content, abortSignal: signal }) =>
    orThrow(env.writeFile(path, content, { signal }));

  return {
    readBinaryFile,
    writeBinaryFile,

    async readFile(options) {
      const bytes = await readBinaryFile(options);
      return bytes && new Blob([bytes as Uint8Array<ArrayBuffer>]).stream();
    },

    async readTextFile({ encoding, startLine = 1, endLine, ...options }) {
      const bytes = await readBinaryFile(options);
      return (
        bytes &&
        new TextDecoder(encoding)
          .decode(bytes)
          .split("\n")
          .slice(startLine - 1, endLine)
          .join("\n")
      );
    },

    async writeFile({ content, ...options }) {
      await writeBinaryFile({ ...options, content: await new Response(content).bytes() });
    },

    async writeTextFile({ content, encoding = "utf-8", ...options }) {
      if (!/^utf-?8$/i.test(encoding)) throw new Error(`Cannot write ${encoding}. Encode it, and use writeBinaryFile.`);
      await writeBinaryFile({ ...options, content: new TextEncoder().encode(content) });
    },

    async stat({ path, abortSignal: signal }) {
      const real = await orNull(env.canonicalPath(path, { signal }));
      if (real === null) return null;
      const info = await env.fileInfo(real, { signal });
      // The env describes only files, folders and links.
      if (!info.ok && info.error.code === "invalid") return { type: "other", size: 0 };
      const { kind, size } = await orThrow(Promise.resolve(info));
      return { type: kind === "directory" ? "directory" : "file", size };
    },

    async listDirectory({ path, abortSignal: signal }) {
      const entries = await orNull(env.listDir(path, { signal }));
      return entries?.map(({ name, kind }) => ({ name, type: kind })) ?? null;
    },

    async deleteFile({ path, abortSignal: signal }) {
      return (await orNull(env.remove(path, {}, { signal }))) !== null;
    },
  };
}
