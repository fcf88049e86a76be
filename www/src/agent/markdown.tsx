/**
 * A model's Markdown as elements. No string ever becomes HTML: tags in it show as typed, and an image is only a link,
 * since fetching one could carry the workspace's secrets away in its URL.
 */
import { lexer, type MarkedToken, type Token } from "marked";
import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";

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
    case "codespan":
      return <code>{token.text}</code>;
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
        <a href={token.href} title={token.href} target="_blank" rel="noreferrer">
          {token.type === "link" ? renderAll(token.tokens) : token.text || token.href}
        </a>
      );
    case "table":
      return (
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
      );
    default:
      return token.raw;
  }
}
