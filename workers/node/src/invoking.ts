/** Calling users' functions, and turning what they return into an answer. */

import { decode, encode, Encoded } from "./codec.js";
import { Context } from "./context.js";
import type { Job } from "./job.js";
import type { Link } from "./link.js";
import { observes, type Plugin } from "./plugin.js";
import type { Resolution, ToolCallResult } from "./protocol.js";
import { underTrace } from "./tracing.js";

const MAX_LISTENERS = 10_000;

type Listener = (resolution: Resolution) => unknown;

export class Invoker {
  /** `onResolution` functions, by event and handler. */
  private readonly listeners = new Map<string, Listener>();
  private readonly ask = (verb: string, body: object) => this.link.ask(verb, body);

  constructor(
    private readonly plugin: Plugin,
    private readonly link: Link,
  ) {}

  context({ call, message }: Job, name: string): Context {
    return new Context(call, message.hook, name, decodeMap(call.ctx), this.ask);
  }

  /** Returns what the handler returns, which may be a promise. */
  call(job: Job, name: string, ctx: Context): unknown {
    const { resolution, traceparent } = job.call;
    const work = () => (resolution ? this.resolve(job, name, ctx, resolution) : this.handle(job, name, ctx));
    return traceparent ? underTrace(traceparent, work) : work();
  }

  /** Encoded at once and alone, so that a result which cannot be sent fails only its own handler. */
  toWire(job: Job, name: string, result: unknown): Encoded | null {
    if (result === undefined || result === null || observes(job.message.hook)) return null;
    const listener = listenerIn(result);
    if (listener) {
      if (this.listeners.size >= MAX_LISTENERS) this.listeners.delete(this.listeners.keys().next().value!);
      this.listeners.set(`${job.call.eventId} ${name}`, listener);
      result = { ...result, requireApproval: { ...(result as ToolCallResult).requireApproval, onResolution: true } };
    }
    const bytes = encode(result);
    const limit = this.link.maxResultBytes;
    if (bytes.length > limit) throw new RangeError(`the result is ${bytes.length} bytes, past the limit of ${limit}`);
    return new Encoded(bytes);
  }

  private handle({ call, message: { hook } }: Job, name: string, ctx: Context): unknown {
    const handler = this.plugin.handlers.get(hook)?.get(name);
    if (!handler) throw new ReferenceError(`this replica has no handler ${name} of ${hook}`);
    const event = decodeMap(call.event); // a copy for each handler
    if (hook === "before_tool_call" || hook === "after_tool_call") event.params ??= {};
    return handler(event, ctx);
  }

  /** A replica that does not hold the listener gets it by asking the handler again. */
  private async resolve(job: Job, name: string, ctx: Context, resolution: Resolution): Promise<void> {
    const key = `${job.call.eventId} ${name}`;
    const listener = this.listeners.get(key) ?? listenerIn(await this.handle(job, name, ctx));
    this.listeners.delete(key);
    await listener?.(resolution);
  }
}

function listenerIn(result: unknown): Listener | undefined {
  const listener = (result as ToolCallResult | undefined)?.requireApproval?.onResolution;
  return typeof listener === "function" ? listener : undefined;
}

function decodeMap(bytes: Uint8Array): Record<string, unknown> {
  const value = decode(bytes);
  if (typeof value !== "object" || value === null || Array.isArray(value)) throw new TypeError("not a msgpack map");
  return value as Record<string, unknown>;
}
