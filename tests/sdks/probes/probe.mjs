// probe.py, in Node.
import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { context, trace } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { definePluginEntry } from "bus-middleware";

context.setGlobalContextManager(new AsyncLocalStorageContextManager());

let holding = 0;

async function handle(name, { params }, ctx) {
  if (params.refuse === name) return { block: true, blockReason: `refused by ${name}` };
  if (params.trail && !ctx.rewrote) {
    await new Promise(setImmediate);
    const traceId = trace.getSpanContext(context.active())?.traceId;
    return { params: { ...params, trail: [...params.trail, name], [name]: traceId } };
  }
  if (params.fail) throw new Error(params.fail);
  if (params.cut) return { params: { cut: "a😀".slice(0, 2) } };
  if (params.count) return { block: true, blockReason: `${await ctx.state.update("count", (count = 0) => count + 1)}` };
  if (params.inject) await ctx.state.inject(params.inject);
  if (params.hold && (params.holder ?? name) === name) {
    const atOnce = ++holding;
    while (!existsSync(params.hold) && !ctx.abortSignal.aborted) await sleep(5);
    holding--;
    return { block: true, blockReason: `${atOnce} at once` };
  }
}

export default definePluginEntry({
  id: process.env.PLUGIN,
  concurrency: +process.env.CONCURRENCY,
  register(api) {
    const options = { priority: +process.env.PRIORITY, timeoutMs: +process.env.BUDGET_MS };
    for (const name of process.env.HANDLERS.split(" ")) {
      const onError = name === "shadow" ? "log" : "reject";
      api.on("before_tool_call", (event, ctx) => handle(name, event, ctx), { name, onError, ...options });
    }
    const hang = () => new Promise(() => console.log("hanging"));
    if (process.env.OBSERVES) api.on("after_tool_call", hang, { timeoutMs: 600_000 });
  },
});
