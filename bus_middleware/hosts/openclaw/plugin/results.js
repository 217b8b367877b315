// OpenClaw's `tool_result_persist` comes after the model has the result. Its tool result middleware comes before.

import { createHash } from "node:crypto";
import { withoutLastWord } from "./shorten.js";

const HOOK = "tool_result_persist";
const MAX_REMEMBERED = 1000;
/** OpenClaw cuts a text block to this, or to one less to keep a character whole, before any middleware sees it. */
const OPENCLAW_MAX_TEXT = 100_000;

/** By fingerprint, for all copies of the plugin: what each verdict said beyond the content, until that is stored. */
const decided = (globalThis[Symbol.for("busmw.results.1")] ??= new Map());

function fingerprint(toolCallId, { content, details }) {
  try {
    return createHash("sha256")
      .update(JSON.stringify([toolCallId, content, details ?? null]))
      .digest("base64");
  } catch {
    return Symbol("like no other");
  }
}

/** Decides each result before the model reads it, and again as it is stored only if it has changed since. */
export function guardToolResults(api, bridge) {
  const middleware = async ({ toolName, toolCallId, isError = false, result }, ctx = {}) => {
    const content = blocks(result.content).map(withoutCutWord);
    const message = { role: "toolResult", toolName, toolCallId, content, details: result.details, isError };
    const rewritten = (await bridge.decide(HOOK, { toolName, toolCallId, message }, ctx))?.message;
    const { content: newContent, details, ...rest } = rewritten ?? message;
    // Details reach the chat, other plugins and the transcript, so none stay that the verdict has left out.
    const next = rewritten
      ? { content: blocks(newContent), details: details ?? emptyDetails(rest), terminate: result.terminate }
      : { ...result, content };
    decided.set(fingerprint(toolCallId, next), rewritten && rest);
    if (decided.size > MAX_REMEMBERED) decided.delete(decided.keys().next().value);
    return { result: next };
  };
  api.registerAgentToolResultMiddleware?.(middleware, { runtimes: ["openclaw", "codex"] });

  return (event, ctx = {}) => {
    const key = fingerprint(event.toolCallId, event.message ?? {});
    const rest = decided.get(key);
    if (!decided.delete(key)) return bridge.decideNow(HOOK, event, ctx);
    return rest && { message: { ...event.message, ...rest, timestamp: event.message.timestamp } };
  };
}

const blocks = (content = []) => (typeof content === "string" ? [{ type: "text", text: content }] : content);

/** OpenClaw tells a failure by its details. */
const emptyDetails = ({ isError }) => (isError ? { status: "error" } : {});

function withoutCutWord(block) {
  const wasCut = block?.type === "text" && block.text?.length >= OPENCLAW_MAX_TEXT - 1;
  return wasCut ? { ...block, text: withoutLastWord(block.text) } : block;
}
