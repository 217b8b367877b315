/** Observed events have a runner of their own, so that they never take the place of a call that a host waits for. */

import { decode } from "./codec.js";
import { VERSION, type Link } from "./link.js";
import { observes, type Plugin } from "./plugin.js";
import type { Calls, Cancels } from "./protocol.js";
import { Runner } from "./runner.js";

/** The answers to this many leave before more start, so that host and worker work at the same time. */
const CALLS_A_TURN = 32;

export class Runners {
  private readonly deciding: Runner;
  private readonly observing: Runner;
  private readonly both: Runner[];
  /** Messages that wait for the next turn of the event loop. */
  private readonly later: Uint8Array[] = [];
  private turnCalls = 0;

  constructor(plugin: Plugin, link: Link, replica: string) {
    this.deciding = new Runner(plugin, link, replica);
    this.observing = new Runner(plugin, link, replica);
    this.both = [this.deciding, this.observing];
  }

  receive(data: Uint8Array): void {
    if (this.turnCalls >= CALLS_A_TURN) return void this.later.push(data);
    try {
      const message = decode(data, true) as Calls | Cancels;
      if (message.v !== VERSION) throw new TypeError(`it is not of protocol version ${VERSION}`);
      if ("cancel" in message) return this.both.forEach((runner) => runner.cancel(message.cancel));
      if (message.calls.length > 1) this.countInTurn(message.calls.length);
      (observes(message.hook) ? this.observing : this.deciding).admit(message);
    } catch (error) {
      console.error(`busmw: dropped a message: ${error}`);
    }
  }

  get busy(): boolean {
    return this.later.length > 0 || this.both.some((runner) => runner.busy);
  }

  close(): void {
    for (const runner of this.both) runner.close();
  }

  private countInTurn(calls: number): void {
    if (!this.turnCalls) {
      setImmediate(() => {
        for (const runner of this.both) runner.outbox.send();
        // The client writes in a microtask, and so before this one.
        queueMicrotask(() => {
          this.turnCalls = 0;
          for (const data of this.later.splice(0)) this.receive(data);
        });
      });
    }
    this.turnCalls += calls;
  }
}
