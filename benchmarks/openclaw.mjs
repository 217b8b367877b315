// For openclaw.py: node openclaw.mjs PLUGIN. For each line "HOOK SIZE COUNT", prints the milliseconds of each call.

import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const { default: plugin } = await import(pathToFileURL(process.argv[2]));
const handlers = {};
plugin.register({ on: (hook, handler) => (handlers[hook] ??= []).push(handler) });

for await (const line of createInterface({ input: process.stdin })) {
  const [hook, size, count] = line.split(" ");
  const text = "x".repeat(size);
  const event = hook === "before_tool_call" ? { toolName: "say", params: { text } } : { message: { text } };
  const times = [];
  while (times.length < count) {
    const [ctx, start] = [{}, performance.now()];
    for (const handler of handlers[hook]) {
      const result = await handler(event, ctx);
      if (result?.block || result?.message) throw new Error(`refused: ${JSON.stringify(result).slice(0, 300)}`);
    }
    times.push(performance.now() - start);
  }
  console.log(JSON.stringify(times));
}
