// For test_guard.py. Prints the first piece of a text that the model never finishes.

import { streamText } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { guardTools } from "bus-middleware";

function start(stream) {
  stream.enqueue({ type: "text-start", id: "t" });
  stream.enqueue({ type: "text-delta", id: "t", delta: "Well," });
}

const model = new MockLanguageModelV4({ doStream: { stream: new ReadableStream({ start }) } });
console.log(
  (
    await streamText(guardTools({ model, prompt: "Go." }))
      .textStream.getReader()
      .read()
  ).value,
);
