// An agent of Vercel's `ai`, guarded by one line. Its model is scripted, so it needs no key.
// docs/hosts/typescript.md has the policy, and how to run it.

import { generateText, stepCountIs, tool } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { guardTools } from "bus-middleware";
import { z } from "zod";

const pay = tool({
  description: "Pays someone.",
  inputSchema: z.object({ to: z.string(), amount: z.number() }),
  execute: ({ amount }) => `paid ${amount} from 4111 1111 1111 1111`,
});

const model = new MockLanguageModelV4({ doGenerate: [paying(5000), paying(50)] });

const result = await generateText(
  guardTools({ model, tools: { pay }, prompt: "Pay Bo.", stopWhen: stepCountIs(2) }, { session: "chat-1" }),
);

for (const part of result.content) {
  if (part.type === "tool-error") console.log(`${part.error}`);
  if (part.type === "tool-result") console.log(part.output);
}

function paying(amount: number) {
  const input = JSON.stringify({ to: "bo", amount });
  return {
    content: [{ type: "tool-call" as const, toolCallId: `pay-${amount}`, toolName: "pay", input }],
    finishReason: { unified: "tool-calls" as const, raw: undefined },
    usage: {
      inputTokens: { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 },
      outputTokens: { total: 0, text: 0, reasoning: 0 },
    },
    warnings: [],
  };
}
