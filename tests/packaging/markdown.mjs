// The repository's Markdown pages, as samples, links and anchors.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import Slugger from "github-slugger";
import { marked } from "marked";
import { output, ROOT } from "../support/index.mjs";

/** The files that match these patterns and that git does not ignore, relative to the checkout. */
export async function sourceFiles(...patterns) {
  const args = ["ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", ...patterns];
  const paths = (await output("git", args, { cwd: ROOT })).split("\0");
  return paths.filter((path) => path && existsSync(join(ROOT, path)));
}

export function readPage(path) {
  const source = readFileSync(join(ROOT, path), "utf8");
  const page = { path, samples: [], links: [], anchors: [] };
  const slugger = new Slugger();
  const plainText = (token) => token.tokens?.map(plainText).join("") ?? token.raw;
  marked.walkTokens(marked.lexer(source), (token) => {
    if (token.type === "heading") page.anchors.push(slugger.slug(plainText(token)));
    if (token.type === "link" || token.type === "image") page.links.push(token.href);
    if (token.type === "html") {
      for (const [, link] of token.text.matchAll(/\b(?:href|src|srcset)="([^"]+)"/g)) page.links.push(link);
    }
    if (token.type === "code") {
      const line = source.slice(0, Math.max(0, source.indexOf(token.raw))).split("\n").length;
      page.samples.push({ place: `${path}:${line}`, language: token.lang ?? "", code: token.text });
    }
  });
  return page;
}
