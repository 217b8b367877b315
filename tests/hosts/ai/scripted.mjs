// A model that follows a script, and one way to run it with or without streaming.

import { generateText, simulateReadableStream, stepCountIs, streamText } from "ai";
import { MockLanguageModelV4 } from "ai/test";

const usage = { inputTokens: { total: 1 }, outputTokens: { total: 1 } };

/** A step is a text, a `[tool, input]` pair or a list of such pairs. `heard` is the last request, as one text. */
export function scripted(script, id) {
  const reply = ({ prompt }) => {
    model.heard = JSON.stringify(prompt);
    const at = prompt.filter(({ role }) => role === "assistant").length;
    const step = script[at];
    if (typeof step === "string") return { content: [{ type: "text", text: step }], finishReason: { unified: "stop" } };
    const content = (Array.isArray(step[0]) ? step : [step]).map(([toolName, input], index) => ({
      type: "tool-call",
      toolCallId: id ?? `call-${at}-${index}`,
      toolName,
      input: JSON.stringify(input),
    }));
    return { content, finishReason: { unified: "tool-calls" } };
  };
  const model = new MockLanguageModelV4({
    doGenerate: async (request) => ({ ...reply(request), usage, warnings: [] }),
    doStream: async (request) => {
      const { content, finishReason } = reply(request);
      const chunks = [...content.flatMap(chunksOf), { type: "finish", finishReason, usage }];
      return { stream: simulateReadableStream({ chunks, initialDelayInMs: null, chunkDelayInMs: null }) };
    },
  });
  return Object.assign(model, { heard: "" });
}

/** A text comes in pieces too short to recognise. */
function chunksOf(part) {
  if (part.type !== "text") return [part];
  const deltas = part.text.match(/.{1,3}/gs).map((delta) => ({ type: "text-delta", id: "t", delta }));
  return [{ type: "text-start", id: "t" }, ...deltas, { type: "text-end", id: "t" }];
}

/** Gives all the `text` that a user would see, with an error that ended the run, and the run's `parts` and `messages`. */
export async function run(mode, guarded) {
  const settings = { stopWhen: stepCountIs(20), ...guarded };
  if (mode === "generateText") {
    try {
      const { text, content, responseMessages } = await generateText(settings);
      return { text, parts: content, messages: responseMessages };
    } catch (error) {
      if (error.name !== "Refused") throw error;
      return { text: error.message, parts: [], messages: [] };
    }
  }
  const result = streamText({ ...settings, onError() {} });
  const parts = await Array.fromAsync(result.fullStream);
  const { error } = parts.find(({ type }) => type === "error") ?? {};
  if (error && error.name !== "Refused") throw error;
  const text = parts.map((part) => (part.type === "text-delta" ? part.text : "")).join("") + (error?.message ?? "");
  return { text, parts, messages: error ? [] : await result.responseMessages };
}
