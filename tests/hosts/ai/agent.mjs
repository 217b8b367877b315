// One run for test_scenario.py. It reads the run from a line, and has each tool call answered by another.

import { createInterface } from "node:readline";
import { jsonSchema, tool } from "ai";
import { guardTools } from "bus-middleware";
import { run, scripted } from "./scripted.mjs";

const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const read = async () => JSON.parse((await lines.next()).value);

const remote = (name) =>
  tool({
    inputSchema: jsonSchema({ type: "object" }),
    async execute(params) {
      console.log(JSON.stringify({ tool: name, params }));
      const { result, error } = await read();
      if (error) throw new Error(error);
      return result;
    },
  });

const { mode, script, messages, options } = await read();
const model = scripted(script);
const tools = Object.fromEntries(["pay", "lookup", "mail"].map((name) => [name, remote(name)]));
const ended = await run(mode, guardTools({ model, tools, messages }, options));
const request = ended.parts.find(({ type }) => type === "tool-approval-request");
console.log(JSON.stringify({ text: ended.text, messages: ended.messages, request, heard: model.heard }));
process.stdin.destroy();
