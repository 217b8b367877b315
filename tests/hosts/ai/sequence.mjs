// One step calls `run_tests` and then `ship`. Prints the tools that ran, and whether one must be sent again.

import { jsonSchema, tool } from "ai";
import { guardTools } from "bus-middleware";
import { run, scripted } from "./scripted.mjs";

const [mode, to] = process.argv.slice(2);
const names = ["run_tests", "ship"];
const named = (name) => [name, tool({ inputSchema: jsonSchema({ type: "object" }), execute: () => console.log(name) })];
const model = scripted([names.map((name) => [name, { to }]), "Done."]);
await run(mode, guardTools({ model, tools: Object.fromEntries(names.map(named)), prompt: "Go." }));
if (model.heard.includes("no other call beside it")) console.log("again");
