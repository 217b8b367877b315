// probe.py, in Node.
import { context, trace } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { definePluginEntry } from "bus-middleware";

context.setGlobalContextManager(new AsyncLocalStorageContextManager());

async function handle(name, { params }, ctx) {
  if (params.refuse === name) return { block: true, blockReason: `refused by ${name}` };
  if (params.trail && !ctx.rewrote) {
    await new Promise(setImmediate);
    const traceId = trace.getSpanContext(context.active())?.traceId;
    return { params: { ...params, trail: [...params.trail, name], [name]: traceId } };
  }
  if (params.cut) return { params: { cut: "a😀".slice(0, 2) } };
  if (params.count) return { block: true, blockReason: `${await ctx.state.update("count", (count = 0) => count + 1)}` };
  if (params.inject) await ctx.state.inject(params.inject);
}

export default definePluginEntry({
  id: process.env.PLUGIN,
  register(api) {
    for (const name of process.env.HANDLERS.split(" ")) {
      api.on("before_tool_call", (event, ctx) => handle(name, event, ctx), { name, priority: +process.env.PRIORITY });
    }
  },
});
