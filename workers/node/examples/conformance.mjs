// The test plugin of `busmw conformance`, as docs/protocol.md describes it.
import { setTimeout as sleep } from "node:timers/promises";
import { definePluginEntry } from "bus-middleware";

const notes = [];

async function obey(name, event, ctx) {
  const order = event.params[name];
  if (!order) return;
  const note = (what) => notes.push(`${ctx.eventId} ${name} ${what}`);
  note("started");
  if (order.sleepMs) {
    ctx.abortSignal.addEventListener("abort", () => note("cancelled"));
    await sleep(order.sleepMs, undefined, { signal: ctx.abortSignal });
  }
  switch (order.do) {
    case "fail":
      throw new Error("told to fail");
    case "echo":
      return { params: event.params };
    case "erase":
      return void delete event.params.value;
    case "fill":
      return { params: { text: "x".repeat(order.size) } };
    case "context":
      return { params: { eventId: ctx.eventId, now: ctx.now.getTime(), rewrote: ctx.rewrote, agentId: ctx.agentId } };
    case "notes":
      return { params: { notes } };
    case "count":
      return { params: { count: await ctx.state.update("count", (count = 0) => count + 1) } };
    case "ask":
      return { requireApproval: { title: "Go on?", onResolution: note } };
  }
}

export default definePluginEntry({
  id: "conformance",
  register(api) {
    for (const [name, priority] of Object.entries({ a: 1, b: 1, c: 0 })) {
      api.on("before_tool_call", (event, ctx) => obey(name, event, ctx), { name, priority });
    }
  },
});
