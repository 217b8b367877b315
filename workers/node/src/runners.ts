/** Observers and shadow handlers have runners of their own, and so take no place of a call that a host waits for. */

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
  private readonly shadowing: Runner;
  private readonly all: Runner[];
  private readonly shadows: Set<string>;
  /** Messages that wait for the next turn of the event loop. */
  private readonly later: Uint8Array[] = [];
  private turnCalls = 0;

  constructor(plugin: Plugin, link: Link, replica: string) {
    this.deciding = new Runner(plugin, link, replica);
    this.observing = new Runner(plugin, link, replica);
    this.shadowing = new Runner(plugin, link, replica);
    this.all = [this.deciding, this.observing, this.shadowing];
    const shadows = plugin.manifest.handlers.filter(({ onError }) => onError === "log");
    this.shadows = new Set(shadows.map(({ hook, name }) => `${hook} ${name}`));
  }

  receive(data: Uint8Array): void {
    if (this.turnCalls >= CALLS_A_TURN) return void this.later.push(data);
    try {
      const message = decode(data, true) as Calls | Cancels;
      if (message.v !== VERSION) throw new TypeError(`it is not of protocol version ${VERSION}`);
      if ("cancel" in message) return this.all.forEach((runner) => runner.cancel(message.cancel));
      if (message.calls.length > 1) this.countInTurn(message.calls.length);
      this.runnerFor(message).admit(message);
    } catch (error) {
      console.error(`busmw: dropped a message: ${error}`);
    }
  }

  get busy(): boolean {
    return this.later.length > 0 || this.all.some((runner) => runner.busy);
  }

  close(): void {
    for (const runner of this.all) runner.close();
  }

  private runnerFor({ hook, tiers }: Calls): Runner {
    if (this.shadows.size && tiers.flat().every(({ name }) => this.shadows.has(`${hook} ${name}`))) {
      return this.shadowing;
    }
    return observes(hook) ? this.observing : this.deciding;
  }

  private countInTurn(calls: number): void {
    if (!this.turnCalls) {
      setImmediate(() => {
        for (const runner of this.all) runner.outbox.send();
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
