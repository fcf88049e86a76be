/** Turns what a provider or Pi says of a failed request into a sentence with its cause and what to do. */

const MOST_CHARS = 500;

export const UNREACHABLE = /connection error|failed to fetch|networkerror|network error|load failed/i;

const ADVICE: [RegExp, string][] = [
  [/^\D{0,30}40[13]\b|api.key|unauthorized/i, "Check the API key in the model's settings."],
  [
    /context|too long|too many tokens/i,
    "Start a new conversation, or correct the context size in the model's settings.",
  ],
  [/^\D{0,30}404\b|model.*not (found|exist)/i, "Check the model's name, and the address, in the model's settings."],
  [/^\D{0,30}429\b|rate.limit|quota/i, "The provider limits your use. Wait, or check your plan."],
];

export function explainModelError(text: string): string {
  if (text.startsWith("The host stopped")) return "The page was closed or reloaded during the answer.";
  const [, step = "", cause = text] = /^(Compaction failed: )(?:Summarization failed: )?(.*)$/s.exec(text) ?? [];
  const start = step && "Earlier messages could not be summarised. ";
  if (UNREACHABLE.test(cause) || /^terminated|stream ended/i.test(cause)) {
    return `${start}The model's server cannot be reached, or broke off. Test, in the model's settings, finds out why.`;
  }
  const said = messageIn(cause)
    .slice(0, MOST_CHARS)
    .replace(/\.?\s*$/, ".");
  return [start + said, ADVICE.find(([pattern]) => pattern.test(cause))?.[1]].join(" ").trim();
}

/** Providers wrap their sentence in JSON, some of them twice. */
function messageIn(text: string): string {
  const start = text.indexOf("{");
  if (start === -1) return text;
  try {
    const body = JSON.parse(text.slice(start));
    const message: unknown = body.error?.message ?? body.message ?? body.error ?? body.detail;
    return typeof message === "string" ? `${text.slice(0, start)}${messageIn(message)}` : text;
  } catch {
    return text;
  }
}
