/** What the guard reads in a conversation. */

import type { Message, Part, ToolCall } from "./types.js";

const partsOf = ({ content }: Message): Part[] =>
  typeof content === "string" ? [{ type: "text", text: content }] : content;

/** The text of each user message since the model last spoke. */
export function newPrompts(messages: Message[]): string[] {
  // An assistant's message at the very end is the start of an answer, written by the program.
  const asked = messages.slice(0, messages.findLastIndex(({ role }) => role !== "assistant") + 1);
  const unanswered = asked.slice(asked.findLastIndex(({ role }) => role === "assistant") + 1);
  return unanswered
    .filter(({ role }) => role === "user")
    .map((message) => partsOf(message).flatMap((part) => (part.type === "text" ? [part.text] : [])))
    .map((texts) => texts.join("\n"));
}

/** The answers with which these messages resume a paused run. As in `ai`, the first for each call counts. */
export function answersIn(messages: Message[]): { call: ToolCall; isYes: boolean }[] {
  const last = messages.at(-1);
  if (last?.role !== "tool") return [];
  const responses = partsOf(last).filter(({ type }) => type === "tool-approval-response");
  const parts = responses.length ? messages.flatMap(partsOf) : [];
  const find = (type: string, key: string, id: unknown) => parts.findLast((it) => it.type === type && it[key] === id);
  const answers = new Map<unknown, boolean>();
  for (const { approvalId, approved } of responses) {
    const call = find("tool-call", "toolCallId", find("tool-approval-request", "approvalId", approvalId)?.toolCallId);
    if (call && !answers.has(call)) answers.set(call, approved === true);
  }
  return [...answers].map(([call, isYes]) => ({ call: call as ToolCall, isYes }));
}
