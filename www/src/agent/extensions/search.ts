/** The tool `search`, which needs no approval and no program on the host. */
import { defineTool } from "@earendil-works/pi-durable";
import { bool, obj, opt, str } from "@earendil-works/pi-schema";
import { searchFiles } from "pi-env-web";
import type { Access } from "../access.ts";

const MOST_MATCHES = 100;
const LINE_CHARS = 200;

export const searchTool = ({ connection, env }: Access) =>
  defineTool({
    name: "search",
    description: "Find the lines that contain a text in the project's files.",
    parameters: obj({
      pattern: str(),
      regex: opt(bool()),
      include: opt(str({ description: "A glob, such as *.ts" })),
    }),
    replay: "safe",
    async execute({ pattern, regex, include }, api, context) {
      const lines: string[] = [];
      const options = { cwd: env.cwd, pattern, regex, include: include ? [include] : [], maxMatches: MOST_MATCHES };
      const { truncated } = await searchFiles(
        connection,
        { ...options, onMatch: ({ path, line, text }) => lines.push(`${path}:${line}: ${text.slice(0, LINE_CHARS)}`) },
        context,
      );
      if (truncated) lines.push("There are more matches. Narrow the search.");
      api.output(lines.join("\n") || "No matches.");
      return {};
    },
  });
