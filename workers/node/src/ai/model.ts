/** A model whose text passes a check before anyone sees it. */

import type { Json } from "../host/verdict.js";
import type { StepCalls } from "./step.js";
import type { Part } from "./types.js";

/** Gives what may be shown, or throws. */
type Check = (text: string) => Promise<string>;

/** With `isLive`, nothing can change the text, so a stream is not held back. */
export function checkedModel(model: Json, check: Check, isLive: boolean, step: StepCalls): Json {
  if (typeof model === "string") throw new TypeError(`guardTools needs prepareStep to give a model, not "${model}"`);
  return {
    specificationVersion: model.specificationVersion,
    provider: model.provider,
    modelId: model.modelId,
    supportedUrls: model.supportedUrls,
    async doGenerate(options: Json) {
      const result = await model.doGenerate(options);
      step.ids = Promise.resolve(result.content.flatMap(callId));
      const content = await checkedParts(result.content, "text", "text", check);
      if (content === result.content) return result;
      return { ...result, content, response: { ...result.response, body: undefined } };
    },
    async doStream(options: Json) {
      const result = await model.doStream(options);
      const { stream, ids } = readAhead(result.stream);
      step.ids = ids;
      return { ...result, stream: stream.pipeThrough(checkedStream(check, isLive)) };
    },
  };
}

const callId = (part: Part): string[] => (part.type === "tool-call" ? [part.toolCallId] : []);

/** `ai` reads no further while it asks about a call, so the ids of the later ones are read ahead of it. */
function readAhead(source: ReadableStream<Part>): { stream: ReadableStream<Part>; ids: Promise<string[]> } {
  const ids: string[] = [];
  const parts = new TransformStream<Part, Part>(
    {
      transform(part, stream) {
        ids.push(...callId(part));
        stream.enqueue(part);
      },
    },
    undefined,
    { highWaterMark: Infinity },
  );
  // A failure reaches `ai` through the stream.
  const ended = source.pipeTo(parts.writable).catch(() => {});
  return { stream: parts.readable, ids: ended.then(() => ids) };
}

/** The text is judged whole. If it is rewritten, its first part holds all of it. */
async function checkedParts(parts: Part[], type: string, field: string, check: Check): Promise<Part[]> {
  const texts = parts.filter((part) => part.type === type);
  const text = texts.map((part) => part[field]).join("");
  const shown = text && (await check(text));
  if (shown === text) return parts;
  return parts.flatMap((part) => {
    if (part === texts[0]) return [{ type, id: part.id, [field]: shown }];
    return part.type === type || part.type === "raw" ? [] : [part];
  });
}

function checkedStream(check: Check, isLive: boolean): TransformStream<Part, Part> {
  const held: Part[] = [];
  return new TransformStream({
    transform(part, stream) {
      // All that follows a text is held with it, so that the order stays. A raw part may hold the text too.
      const isHeld = held.length > 0 || part.type === "raw" || part.type.startsWith("text-");
      if (isHeld) held.push(part);
      if (isLive || !isHeld) stream.enqueue(part);
    },
    async flush(stream) {
      try {
        const parts = await checkedParts(held, "text-delta", "delta", check);
        if (!isLive) for (const part of parts) stream.enqueue(part);
      } catch (error) {
        stream.enqueue({ type: "error", error });
      }
    },
  });
}
