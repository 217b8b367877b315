/** Declaring a plugin, in OpenClaw's shape. A bad handler fails here, at load, and not at the first event. */

import type { Context } from "./context.js";
import { BusError } from "./errors.js";
import { KINDS, type HandlerSpec, type Hooks, type Manifest } from "./protocol.js";

export type HookName = keyof Hooks;

type Outcome<Hook extends HookName> = Hooks[Hook]["result"] | null | undefined | void;

// Looked up in a mapped type, a result keeps its literals: `severity: "info"` would otherwise widen to a string.
type Handlers = {
  [Hook in HookName]: (event: Hooks[Hook]["event"], ctx: Context) => Outcome<Hook> | Promise<Outcome<Hook>>;
};

export type Handler<Hook extends HookName> = Handlers[Hook];

export interface HandlerOptions extends Partial<Omit<HandlerSpec, "hook">> {
  /** OpenClaw's word for `tools`. */
  matcher?: string[];
  /** OpenClaw's word for `name`. */
  registrationId?: string;
}

export interface PluginApi {
  id: string;
  name: string;
  pluginConfig: Record<string, unknown>;
  logger: Pick<Console, "debug" | "info" | "warn" | "error">;
  /** Higher priorities go first. A handler must not block the event loop: other calls would wait for it. */
  on<Hook extends HookName>(hook: Hook, handler: Handler<Hook>, options?: HandlerOptions): void;
}

export interface PluginEntry {
  /** The plugin's name on the bus: 1 to 64 letters, digits, - or _. */
  id: string;
  name?: string;
  description?: string;
  /** Part of the revision: change it to move all traffic to new code that declares the same handlers. */
  version?: string;
  /**
   * Calls that one replica runs at once, 256 by default. More wait in a bounded queue, or go to another replica.
   * Observed events have as many places of their own.
   */
  concurrency?: number;
  configSchema?: unknown;
  register(api: PluginApi): void | Promise<void>;
}

export type AnyHandler = (event: Record<string, unknown>, ctx: Context) => unknown;

export interface Plugin {
  manifest: Manifest;
  concurrency: number;
  /** By hook and name. */
  handlers: Map<string, Map<string, AnyHandler>>;
}

export const TOKEN = /^[A-Za-z0-9_-]{1,64}$/;

export function definePluginEntry(entry: PluginEntry): PluginEntry {
  return entry;
}

export async function load(entry: PluginEntry, pluginConfig: Record<string, unknown>): Promise<Plugin> {
  if (typeof entry?.register !== "function") {
    throw new BusError("that is not a plugin; write `export default definePluginEntry({ id, register })`", "plugin");
  }
  const { id, version, concurrency = 256 } = entry;
  const fault = (text: string) => new BusError(`plugin ${id}: ${text}`, "plugin");
  if (typeof id !== "string" || !TOKEN.test(id)) throw fault("its id must be 1 to 64 letters, digits, - or _");
  if (!(concurrency >= 1)) throw fault("concurrency must be 1 or more");
  const plugin: Plugin = { manifest: { name: id, version, handlers: [] }, concurrency, handlers: new Map() };
  let open = true;

  const on: PluginApi["on"] = (hook, handler, { matcher, registrationId, ...options } = {}) => {
    if (!open) throw fault(`api.on("${hook}") came after register had finished, so it would never be asked`);
    if (typeof handler !== "function") throw fault(`the handler of ${hook} is not a function`);
    const named = plugin.handlers.get(hook) ?? new Map<string, AnyHandler>();
    let name = options.name ?? registrationId;
    if (name === undefined) {
      const base = (name = handler.name || hook);
      for (let number = 2; named.has(name); number++) name = `${base}-${number}`;
    }
    plugin.handlers.set(hook, named.set(name, handler as AnyHandler));
    plugin.manifest.handlers.push({ ...options, hook, name, tools: options.tools ?? matcher }); // the service vets it
  };

  await entry.register({ id, name: entry.name ?? id, pluginConfig, logger: console, on });
  open = false;
  return plugin;
}

export function observes(hook: string): boolean {
  return KINDS[hook as HookName] === "observe";
}
