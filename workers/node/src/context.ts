/** A handler's second argument. */

import type { Call, HostContext } from "./protocol.js";
import { State, type Ask } from "./state.js";

export const ABORT = Symbol("abort");

export interface Context extends HostContext {}

/** The host's `ctx`, and what the bus adds to it. Each addition is made only when a handler reads it. */
export class Context {
  readonly #call: Call;
  readonly #hook: string;
  readonly #handler: string;
  readonly #ask: Ask;
  #controller?: AbortController;

  constructor(call: Call, hook: string, handler: string, host: Record<string, unknown>, ask: Ask) {
    this.#call = call;
    this.#hook = hook;
    this.#handler = handler;
    this.#ask = ask;
    for (const key in host) if (!(key in Context.prototype)) this[key] = host[key];
  }

  /** The same for every delivery of one event: a handler that counts, counts by this. */
  get eventId(): string {
    return this.#call.eventId;
  }

  /** The event's time. Use it in place of the clock, so that `--now` and replay work. */
  get now(): Date {
    return new Date(this.#call.now);
  }

  /** Whether this handler's own rewrite is already in the event. */
  get rewrote(): boolean {
    return this.#call.rewrote?.includes(this.#handler) ?? false;
  }

  /** The W3C trace context, if the event is traced. With `@opentelemetry/api` installed, it is also the active one. */
  get traceparent(): string | undefined {
    return this.#call.traceparent;
  }

  /** Fires when the budget ends or the host gives up. Nobody will read the result then. */
  get abortSignal(): AbortSignal {
    return (this.#controller ??= new AbortController()).signal;
  }

  /** What this plugin's replicas share about the event's session. */
  get state(): State {
    const { eventId, now } = this.#call;
    const session = this.sessionKey || this.sessionId || undefined;
    return new State({ hook: this.#hook, eventId, now, session }, this.#ask);
  }

  [ABORT](): void {
    (this.#controller ??= new AbortController()).abort();
  }
}
