// For typescript.py. Prints the median milliseconds of one 1 KB tool call, with and without the guard in turns.

import { generateText, jsonSchema, tool } from "ai";
import { connect, guardTools } from "bus-middleware";
import { scripted } from "./scripted.mjs";

const TURNS = 1500;
/** Node compiles a path only after many calls. */
const WARM_UP = 500;

const params = { text: "x".repeat(1024) };
const execute = ({ text }) => text;
const tools = { say: tool({ inputSchema: jsonSchema({ type: "object" }), execute }) };
const bus = connect();

/** From the model's reply to the end of its step. That leaves out the prompt's check, which a run makes once. */
async function step(guard) {
  let started;
  const onLanguageModelCallEnd = () => (started = performance.now());
  const settings = { model: scripted([["say", params]]), tools, prompt: "Go.", onLanguageModelCallEnd };
  const { toolResults } = await generateText(guard(settings));
  if (toolResults.length !== 1) throw new Error("the call was refused");
  return performance.now() - started;
}

async function timed(work) {
  const started = performance.now();
  await work();
  return performance.now() - started;
}

const ways = {
  bare: () => step((settings) => settings),
  guardTools: () => step(guardTools),
  call: () => timed(() => bus.call("say", params, execute)),
  emit: () => timed(() => bus.emit("before_tool_call", { toolName: "say", params })),
};
const times = Object.fromEntries(Object.keys(ways).map((name) => [name, []]));
for (let turn = 0; turn < TURNS; turn++) {
  for (const [name, way] of Object.entries(ways)) {
    // A model's time lies between real calls, so no call queues behind the report of the one before.
    await new Promise((resolve) => setTimeout(resolve, 2));
    times[name].push(await way());
  }
}
const median = (all) => all.slice(WARM_UP).sort((a, b) => a - b)[(TURNS - WARM_UP) / 2];
console.log(JSON.stringify(Object.fromEntries(Object.entries(times).map(([name, all]) => [name, median(all)]))));
