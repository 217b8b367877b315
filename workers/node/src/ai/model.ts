/** A model whose text passes a check before anyone sees it. */

import type { Json } from "../host/verdict.js";
import type { Part } from "./types.js";

/** Gives what may be shown, or throws. */
type Check = (text: string) => Promise<string>;

/** With `isLive`, nothing can change the text, so a stream is not held back. */
export function checkedModel(model: Json, check: Check, isLive: boolean): Json {
  if (typeof model === "string") throw new TypeError(`guardTools needs prepareStep to give a model, not "${model}"`);
  return {
    specificationVersion: model.specificationVersion,
    provider: model.provider,
    modelId: model.modelId,
    supportedUrls: model.supportedUrls,
    async doGenerate(options: Json) {
      const result = await model.doGenerate(options);
      const content = await checkedParts(result.content, "text", "text", check);
      if (content === result.content) return result;
      return { ...result, content, response: { ...result.response, body: undefined } };
    },
    async doStream(options: Json) {
      const result = await model.doStream(options);
      return { ...result, stream: result.stream.pipeThrough(checkedStream(check, isLive)) };
    },
  };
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
