/** The host client, for an agent of any shape. */

import type { HookName } from "../plugin.js";
import { withPaths } from "../shared/paths.js";
import { CheckedCall } from "./call.js";
import { Connection, type ConnectOptions } from "./connection.js";
import { toParams } from "./values.js";
import type { Json, Verdict } from "./verdict.js";

export type { ConnectOptions };

export interface EventOptions {
  /** Over the connection's own. */
  ctx?: Json;
  signal?: AbortSignal;
}

export interface Bus {
  /** The final verdict. Go on only if its outcome is `allow`, and use what its `result` has rewritten. */
  emit(hook: HookName, event: Json, options?: EventOptions): Promise<Verdict>;
  /** Runs a tool if the policy allows it, and gives its result or error as the policy leaves it. Throws `Refused`. */
  call<Params extends object, Result>(
    toolName: string,
    params: Params,
    tool: (params: Params) => Result | PromiseLike<Result>,
    options?: EventOptions & { onWarning?: (warning: string) => void },
  ): Promise<Result>;
}

/** It opens nothing until it is used, follows a bus that restarts, and needs no closing. */
export function connect(options: ConnectOptions = {}): Bus {
  const connection = new Connection(options);
  const context = (own?: Json) => connection.context({ host: "node" }, own);
  return {
    async emit(hook, event, { ctx: own, signal } = {}) {
      const ctx = context(own);
      const sent = hook === "before_tool_call" ? withPaths({ ...event, params: toParams(event.params) }, ctx) : event;
      return connection.wait(await connection.emit(hook, sent, ctx, signal), signal);
    },
    async call(toolName, params, tool, { ctx, signal, onWarning } = {}) {
      const call = new CheckedCall(connection, toolName, params, context(ctx));
      try {
        return await call.run(tool, signal);
      } finally {
        for (const warning of call.warnings) onWarning?.(warning);
      }
    },
  };
}
