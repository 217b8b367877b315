// For test_calls.py: node calls.mjs ADAPTER WORKSPACE < CALLS. Prints what each call ran with, or why it was refused.

import { json } from "node:stream/consumers";
import { dynamicTool, jsonSchema, tool } from "ai";
import { connect, guardTools } from "bus-middleware";
import { run, scripted } from "./scripted.mjs";

const [adapter, cwd] = process.argv.slice(2);

async function outcome(name, params) {
  let ran;
  const execute = (given) => void (ran = given);
  if (adapter === "connect") {
    const bus = connect({ ctx: { cwd } });
    return bus.call(name, params, execute).then(
      () => ran,
      (error) => error.message,
    );
  }
  const tools = {
    [name]: (adapter === "dynamic" ? dynamicTool : tool)({ inputSchema: jsonSchema({ type: "object" }), execute }),
  };
  const settings = { model: scripted([[name, params], "Done."]), tools, prompt: "Go." };
  const { parts } = await run(
    adapter === "streamText" ? adapter : "generateText",
    guardTools(settings, { ctx: { cwd } }),
  );
  return ran ?? parts.find(({ type }) => type === "tool-error").error.message;
}

const outcomes = [];
for (const [name, params] of await json(process.stdin)) outcomes.push(await outcome(name, params));
console.log(JSON.stringify(outcomes));
