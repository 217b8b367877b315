/** A plugin's values in one session. The service keeps them, so every replica sees the same. */

import { BusError } from "./errors.js";
import type { Inject } from "./protocol.js";

export type Ask = (verb: string, body: object) => Promise<Record<string, unknown>>;

/** What every request repeats from the call that its handler is answering. */
export interface Occasion {
  hook: string;
  eventId: string;
  now: number;
  session: string | undefined;
}

export class State {
  constructor(
    private readonly occasion: Occasion,
    private readonly ask: Ask,
  ) {}

  async get<Value>(key: string): Promise<Value | undefined> {
    return ((await this.request("get", { key })).value ?? undefined) as Value | undefined;
  }

  /** Null or undefined removes the key. */
  async set(key: string, value: unknown): Promise<void> {
    await this.update(key, () => value);
  }

  /** Changes a value atomically. `change` runs again whenever another replica wrote first. */
  async update<Value>(key: string, change: (old: Value | undefined) => Value): Promise<Value> {
    let held = await this.request("get", { key });
    for (;;) {
      const value = await change((held.value ?? undefined) as Value | undefined);
      held = await this.request("swap", { key, value: value ?? null, revision: held.revision });
      if (held.swapped) return value;
    }
  }

  /** Queues text for the session's next turn. Resolves to whether it was queued. */
  async inject(text: string, options: Pick<Inject, "idempotencyKey" | "ttlMs" | "placement"> = {}): Promise<boolean> {
    return (await this.request("inject", { text, ...options })).enqueued === true;
  }

  private request(op: string, body: object): Promise<Record<string, unknown>> {
    if (!this.occasion.session)
      throw new BusError("state needs a session, and this ctx has no sessionKey or sessionId");
    return this.ask("state", { op, ...this.occasion, ...body });
  }
}
