// OpenClaw's `tool_result_persist` comes after the model has the result. Its tool result middleware comes before.

import { createHash } from "node:crypto";

const HOOK = "tool_result_persist";
const MAX_REMEMBERED = 1000;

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
    const { content, details } = result;
    const message = { role: "toolResult", toolName, toolCallId, content, details, isError };
    const rewritten = (await bridge.decide(HOOK, { toolName, toolCallId, message }, ctx))?.message;
    const { content: newContent, details: newDetails, ...rest } = rewritten ?? message;
    // The running turn needs the details, which say whether a message was delivered. The model is not given them.
    const next = { ...result, content: blocks(newContent), details: newDetails ?? details };
    decided.set(fingerprint(toolCallId, next), rewritten && { ...rest, ...(!newDetails && { details: undefined }) });
    if (decided.size > MAX_REMEMBERED) decided.delete(decided.keys().next().value);
    return rewritten && { result: next };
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
