/**
 * A model's Markdown as elements. No string ever becomes HTML: tags in it show as typed, and an image is only a link,
 * since fetching one could carry the workspace's secrets away in its URL.
 */
import { lexer, type MarkedToken, type Token } from "marked";
import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import { localPage } from "../preview/local-link.ts";
import { useIde } from "../shell/ide.ts";

export function Markdown({ text }: { text: string }) {
  const content = useMemo(() => {
    try {
      return renderAll(lexer(text));
    } catch {
      // Nesting deep enough to overflow the stack.
      return <p>{text}</p>;
    }
  }, [text]);
  return <div class="markdown">{content}</div>;
}

/** A link to the host's loopback opens its preview. */
function Link({ href, children }: { href: string; children: ComponentChildren }) {
  const { previews } = useIde();
  const follow = (event: MouseEvent) => event.button < 2 && previews.follow(href, event) && event.preventDefault();
  return (
    <a href={href} title={href} target="_blank" rel="noreferrer" onClick={follow} onAuxClick={follow}>
      {children}
    </a>
  );
}

const renderAll = (tokens: Token[] = []): ComponentChildren => (tokens as MarkedToken[]).map(render);

function render(token: MarkedToken): ComponentChildren {
  switch (token.type) {
    case "space":
    case "def":
      return null;
    case "paragraph":
      return <p>{renderAll(token.tokens)}</p>;
    case "heading":
      return (
        <p>
          <strong>{renderAll(token.tokens)}</strong>
        </p>
      );
    case "text":
      return token.tokens ? renderAll(token.tokens) : token.text;
    case "escape":
      return token.text;
    case "strong":
      return <strong>{renderAll(token.tokens)}</strong>;
    case "em":
      return <em>{renderAll(token.tokens)}</em>;
    case "del":
      return <del>{renderAll(token.tokens)}</del>;
    case "codespan": {
      const code = <code>{token.text}</code>;
      // Models often put the address of a dev server in backticks.
      return localPage(token.text) ? <Link href={token.text}>{code}</Link> : code;
    }
    case "code":
      return <pre>{token.text}</pre>;
    case "blockquote":
      return <blockquote>{renderAll(token.tokens)}</blockquote>;
    case "br":
      return <br />;
    case "hr":
      return <hr />;
    case "list": {
      const items = token.items.map((item, index) => <li key={index}>{renderAll(item.tokens)}</li>);
      return token.ordered ? <ol start={token.start || 1}>{items}</ol> : <ul>{items}</ul>;
    }
    case "link":
    case "image":
      if (!/^https?:\/\//i.test(token.href)) return token.raw;
      return (
        <Link href={token.href}>{token.type === "link" ? renderAll(token.tokens) : token.text || token.href}</Link>
      );
    case "table":
      return (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it.
        <div class="table" tabIndex={0}>
          <table>
            <tbody>
              {[token.header, ...token.rows].map((row, line) => (
                <tr key={line}>
                  {row.map((cell, column) => {
                    const Cell = line === 0 ? "th" : "td";
                    return <Cell key={column}>{renderAll(cell.tokens)}</Cell>;
                  })}
                </tr>
              ))}
            </tbody>
          </table>
        </div>
      );
    default:
      return token.raw;
  }
}
