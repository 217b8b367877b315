/** A plugin's values in one session. The service keeps them, so every replica sees the same. */

import { setTimeout as sleep } from "node:timers/promises";
import { BusError, isUnavailable } from "./errors.js";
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
    return ((await this.read(key)).value ?? undefined) as Value | undefined;
  }

  /** Null or undefined removes the key. */
  async set(key: string, value: unknown): Promise<void> {
    await this.update(key, () => value);
  }

  /** Changes a value atomically. `change` runs again whenever another replica wrote first. */
  update<Value>(key: string, change: (old: Value | undefined) => Value): Promise<Value> {
    return inTurn(JSON.stringify([this.occasion.session, key]), async () => {
      let held = await this.read(key);
      for (;;) {
        const value = await change((held.value ?? undefined) as Value | undefined);
        held = await this.request("swap", { key, value: value ?? null, revision: held.revision });
        if (held.swapped) return value;
      }
    });
  }

  /** Queues text for the session's next turn. Resolves to whether it was queued. */
  async inject(text: string, options: Pick<Inject, "idempotencyKey" | "ttlMs" | "placement"> = {}): Promise<boolean> {
    return (await this.request("inject", { text, ...options })).enqueued === true;
  }

  /** Outlasts a service's restart. A write cannot be repeated like this, since it may have been made. */
  private async read(key: string): Promise<Record<string, unknown>> {
    for (const end = performance.now() + 1000; ; await sleep(100)) {
      const last = performance.now() > end;
      try {
        return await this.request("get", { key });
      } catch (error) {
        if (last || !isUnavailable(error)) throw error;
      }
    }
  }

  private request(op: string, body: object): Promise<Record<string, unknown>> {
    if (!this.occasion.session)
      throw new BusError("state belongs to a session, and this event's ctx has no sessionKey or sessionId");
    return this.ask("state", { op, ...this.occasion, ...body });
  }
}

const turns = new Map<string, Promise<unknown>>();

/** Updates of one key in this process take turns: racing, each would retry once for every other. */
function inTurn<Value>(key: string, work: () => Promise<Value>): Promise<Value> {
  const mine = (turns.get(key) ?? Promise.resolve()).then(work, work);
  turns.set(key, mine);
  return mine.finally(() => turns.get(key) === mine && turns.delete(key));
}
