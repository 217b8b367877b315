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

export interface Answer {
  call: ToolCall;
  /** The `reason` of the request that it answers. */
  question?: string;
  /** Only if nothing in the messages says no to the same request. */
  isYes: boolean;
  /** Whether `ai` will take it for this call, and for no other of the same id. */
  isUnambiguous: boolean;
}

/** The answers in `among`, in their order, each with what it answers in `messages`. */
export function answersIn(messages: Message[], among = messages): Answer[] {
  const ofType = (type: string, some: Message[]) => some.flatMap(partsOf).filter((part) => part.type === type);
  const noes = ofType("tool-approval-response", messages).filter(({ approved }) => approved !== true);
  const denied = new Set(noes.map(({ approvalId }) => approvalId));
  const lastCalls = new Map<unknown, { call: Part; isRepeated: boolean }>();
  const requests = new Map<unknown, { request: Part; called?: { call: Part; isRepeated: boolean } }>();
  for (const message of messages.filter(({ role }) => role === "assistant")) {
    const ids = new Set<unknown>();
    for (const call of ofType("tool-call", [message])) {
      lastCalls.set(call.toolCallId, { call, isRepeated: ids.has(call.toolCallId) });
      ids.add(call.toolCallId);
    }
    for (const request of ofType("tool-approval-request", [message])) {
      requests.set(request.approvalId, { request, called: lastCalls.get(request.toolCallId) });
    }
  }
  return ofType("tool-approval-response", among).flatMap(({ approvalId }) => {
    const { request, called } = requests.get(approvalId) ?? {};
    if (!request || !called) return [];
    const isUnambiguous = !called.isRepeated && lastCalls.get(request.toolCallId) === called;
    const call = called.call as unknown as ToolCall;
    return [{ call, question: request.reason, isYes: !denied.has(approvalId), isUnambiguous }];
  });
}
