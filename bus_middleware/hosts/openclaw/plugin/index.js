// The OpenClaw plugin. A gateway runs unguarded if `register` throws, so it reads no file and opens no connection.

import { Bridge, MAX_MS } from "./bridge.js";
import { GUARDING, HOOKS, RETIRED, SYNCHRONOUS } from "./catalog.js";
import { guardToolResults } from "./results.js";

const FIRST = Number.MAX_SAFE_INTEGER;
const LAST = -FIRST;

export default {
  id: "busmw",
  name: "bus-middleware",
  register(api) {
    const bridge = new Bridge(api);
    // The bridge keeps its own, shorter, deadlines.
    const on = (hook, priority, handler) => api.on(hook, handler, { priority, timeoutMs: MAX_MS });
    for (const hook of HOOKS) {
      if (bridge.settings.skipHooks.includes(hook) || (bridge.since2026_9 && RETIRED.includes(hook))) continue;
      if (hook === "before_tool_call") guardToolCalls(bridge, on);
      else if (hook === "tool_result_persist") on(hook, LAST, guardToolResults(api, bridge));
      else if (SYNCHRONOUS.includes(hook)) on(hook, LAST, (event, ctx = {}) => bridge.decideNow(hook, event, ctx));
      else on(hook, GUARDING.includes(hook) ? LAST : 0, (event, ctx = {}) => bridge.decide(hook, event, ctx));
    }
    api.lifecycle?.onDispose?.(() => bridge.dispose());
  },
};

/**
 * Each handler sees the original params. The first request for approval wins, and so does the last rewrite.
 * So one handler decides before every other plugin's, and a second one, after them all, restates what was checked.
 */
function guardToolCalls(bridge, on) {
  const hook = "before_tool_call";
  const results = new WeakMap();
  on(hook, FIRST, async (event, ctx = {}) => {
    const result = await bridge.decide(hook, event, ctx);
    results.set(ctx, result);
    return result;
  });
  on(hook, LAST, (event, ctx = {}) => {
    if (!results.has(ctx)) return bridge.decide(hook, event, ctx);
    const params = results.get(ctx)?.params ?? (bridge.settings.allowOtherRewrites ? undefined : event.params);
    return params && { params };
  });
}
