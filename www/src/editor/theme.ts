/** CodeMirror in the page's colours. They are variables, so one theme serves light and dark. */
import { HighlightStyle } from "@codemirror/language";
import { Prec } from "@codemirror/state";
import { EditorView } from "@codemirror/view";
import { tags } from "@lezer/highlight";

export const highlighting = HighlightStyle.define([
  { tag: [tags.keyword, tags.modifier, tags.operatorKeyword], color: "var(--code-keyword)" },
  { tag: [tags.string, tags.regexp, tags.inserted, tags.monospace], color: "var(--code-string)" },
  { tag: [tags.number, tags.bool, tags.null, tags.atom, tags.escape], color: "var(--code-constant)" },
  { tag: [tags.function(tags.variableName), tags.function(tags.propertyName), tags.macroName], color: "var(--accent)" },
  { tag: [tags.typeName, tags.className, tags.namespace, tags.tagName], color: "var(--code-type)" },
  { tag: [tags.attributeName, tags.definition(tags.propertyName), tags.labelName], color: "var(--code-type)" },
  { tag: [tags.comment, tags.meta, tags.quote], color: "var(--muted)" },
  { tag: [tags.invalid, tags.deleted], color: "var(--bad)" },
  { tag: tags.heading, color: "var(--accent)", fontWeight: "bold" },
  { tag: [tags.link, tags.url], color: "var(--accent)" },
  { tag: tags.strong, fontWeight: "bold" },
  { tag: tags.emphasis, fontStyle: "italic" },
]);

export const theme = Prec.high(
  EditorView.theme({
    "&": { height: "100%", fontSize: "var(--code-size)", backgroundColor: "var(--surface)" },
    "&.cm-focused, .cm-content": { outline: "none" },
    ".cm-scroller": { fontFamily: "var(--mono)", lineHeight: "1.6", overscrollBehavior: "contain" },
    ".cm-gutters": { border: "0", backgroundColor: "var(--surface)", color: "var(--muted)" },
    ".cm-lineNumbers .cm-gutterElement": { paddingLeft: "10px" },
    ".cm-activeLine, .cm-activeLineGutter": { backgroundColor: "var(--code-line)" },
    ".cm-activeLineGutter": { color: "var(--text)" },
    ".cm-cursor": { borderLeft: "2px solid var(--accent)" },
    ".cm-selectionBackground, &.cm-focused > .cm-scroller > .cm-selectionLayer .cm-selectionBackground": {
      background: "var(--code-selection)",
    },
    ".cm-selectionMatch": { backgroundColor: "var(--hover)" },
    ".cm-searchMatch": { backgroundColor: "var(--code-match)" },
    ".cm-searchMatch-selected": { outline: "1px solid var(--warn)" },
    ".cm-specialChar": { color: "var(--bad)" },
    ".cm-foldPlaceholder": { border: "0", backgroundColor: "var(--selected)", color: "var(--text)" },
    ".cm-tooltip": { border: "1px solid var(--line-strong)", borderRadius: "6px", backgroundColor: "var(--raised)" },
    ".cm-tooltip-autocomplete ul li[aria-selected]": { background: "var(--selected)", color: "var(--text)" },
    ".cm-panels": { zIndex: "5", borderColor: "var(--line)", backgroundColor: "var(--chrome)", color: "var(--text)" },
  }),
);
