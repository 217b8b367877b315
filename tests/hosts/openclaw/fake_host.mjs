// node fake_host.mjs PLUGIN API: registers the plugin with a fake `api`, then does what each line of input says.

import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const [folder, given] = process.argv.slice(2);
const { default: plugin } = await import(pathToFileURL(`${folder}/index.js`));
const handlers = [];
const disposers = [];
const warnings = [];
const running = new Map();
let lastResult;
let middleware;

const { sessions = {}, workspace, runtime, ...api } = JSON.parse(given);
const agent = {
  resolveAgentWorkspaceDir: (_, agentId) => workspace?.replace("AGENT", agentId),
  session: { getSessionEntry: ({ sessionKey }) => sessions[sessionKey] },
};

plugin.register({
  ...api,
  runtime: { ...runtime, agent },
  registerAgentToolResultMiddleware: (handler) => (middleware = handler),
  logger: { warn: (line) => warnings.push(line) },
  lifecycle: { onDispose: (dispose) => disposers.push(dispose) },
  on: (hook, handler, { priority }) => handlers.push({ hook, handler, priority }),
});

/** As OpenClaw does: by priority, each with the original event, and the last value of a field wins. */
async function run(hook, event, ctx = {}) {
  let result = null;
  for (const { handler } of handlers.filter((each) => each.hook === hook).sort((a, b) => b.priority - a.priority)) {
    const answer = await handler(structuredClone(event), ctx);
    if (answer) result = { ...result, ...answer };
    if (result?.block) break;
  }
  return (lastResult = result);
}

const verbs = {
  run,
  screen: async (result) => (await middleware({ toolName: "read", toolCallId: "c1", result })).result,
  runNow: (hook, event) => [handlers.find((each) => each.hook === hook).handler(event, {})],
  start(name, hook, event) {
    const controller = new AbortController();
    running.set(name, { controller, result: run(hook, event, { abortSignal: controller.signal }) });
  },
  abort(name) {
    running.get(name).controller.abort();
    return running.get(name).result;
  },
  resolve: (decision) => lastResult.requireApproval.onResolution(decision),
  hooks: () => handlers.map(({ hook }) => hook),
  warnings: () => warnings,
  dispose: () => disposers.forEach((dispose) => dispose()),
};

for await (const line of createInterface({ input: process.stdin })) {
  const [verb, ...rest] = JSON.parse(line);
  console.log(JSON.stringify((await verbs[verb](...rest)) ?? null));
}
