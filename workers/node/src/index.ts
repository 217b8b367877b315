export type { Context } from "./context.js";
export { BusError } from "./errors.js";
export { definePluginEntry } from "./plugin.js";
export type { Handler, HandlerOptions, HookName, PluginApi, PluginEntry } from "./plugin.js";
export type * as protocol from "./protocol.js";
export { serve, type ServeOptions, type Worker } from "./replica.js";
export type { State } from "./state.js";
