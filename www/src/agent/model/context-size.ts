/**
 * Fits a conversation into a model's context. Pi's defaults are for 128,000 tokens and more: below that it summarises
 * all the time, and pi-ai, which keeps 4,096 tokens spare, leaves a small model no room to answer.
 */
import type { Api, Message, Model } from "@earendil-works/pi-ai";
import { estimateContextTokens } from "@earendil-works/pi-ai/utils/estimate";

/** Below this the prompt and the tools leave no room for a conversation. */
export const MIN_CONTEXT_TOKENS = 4000;
const MIN_ANSWER_TOKENS = 256;
/** From here up, pi-ai's own sizing of a request works. */
const LARGE_CONTEXT_TOKENS = 65_536;
/** Low, so that text which is cut by characters still fits when it is code. */
const CHARS_PER_TOKEN = 3;

/** Pi's defaults, or a share of the context where that is less. */
export function compactionFor({ contextWindow }: Model<Api>) {
  const share = (parts: number, most: number) => Math.min(most, Math.floor(contextWindow / parts));
  return {
    reserveTokens: share(4, 16_384),
    keepRecentTokens: share(8, 20_000),
    // A local server would make the answer wait for a summary in the background anyway.
    backgroundTokens: contextWindow < LARGE_CONTEXT_TOKENS ? 0 : share(8, 32_768),
  };
}

interface Request {
  model: Model<Api>;
  messages: Message[];
  maxTokens: number | undefined;
}

/** The same request, with room for its answer. A summary is one long text, and must itself stay short. */
export function fitRequest(request: Request, isSummary: boolean): Request {
  const { model } = request;
  const size = model.contextWindow;
  if (size >= LARGE_CONTEXT_TOKENS) return request;
  const mostChars = Math.floor(size * (isSummary ? 3 / 4 : 1 / 4) * CHARS_PER_TOKEN);
  const shortens = (message: Message) => message.role === (isSummary ? "user" : "toolResult");
  const messages = request.messages.map((message) => (shortens(message) ? shortened(message, mostChars) : message));
  // The estimate is rough, so a sixteenth stays spare.
  const room = size - estimateContextTokens(messages).tokens - size / 16;
  const wanted = Math.min(request.maxTokens ?? model.maxTokens, size / (isSummary ? 8 : 4));
  const maxTokens = Math.floor(Math.max(MIN_ANSWER_TOKENS, Math.min(wanted, room)));
  // To pi-ai, a size of zero is an unknown one, for which it leaves `maxTokens` alone.
  return { model: { ...model, contextWindow: 0 }, messages, maxTokens };
}

function shortened(message: Message, mostChars: number): Message {
  if (typeof message.content === "string") return message;
  const content = message.content.map((block) => {
    if (block.type !== "text" || block.text.length <= mostChars) return block;
    const note = `\n[${block.text.length - mostChars} characters are left out here, since the context is small]\n`;
    return { ...block, text: block.text.slice(0, mostChars / 2) + note + block.text.slice(-mostChars / 2) };
  });
  return { ...message, content } as Message;
}
