// For `busmw doctor`: node probe.js HOME TOOL. Loads the plugin, and prints the verdict on a call that runs nothing.

import { Client } from "./client.js";
import "./index.js";

const [home, toolName] = process.argv.slice(2);
const body = { event: { toolName, params: {} }, ctx: { host: "doctor" }, approval: "nobody" };
console.log(JSON.stringify(await new Client(home).emit("before_tool_call", body, 20_000)));
