/** One replica of one plugin on the bus: it listens, registers, sends heartbeats, and leaves without losing a call. */

import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Subscription } from "@nats-io/transport-node";
import { isUnavailable } from "./errors.js";
import { Link } from "./link.js";
import { load, type Plugin, type PluginEntry } from "./plugin.js";
import { Runners } from "./runners.js";

const HEARTBEAT_MS = 1000;

export interface ServeOptions {
  /** In place of BUSMW_URL and the running `busmw up`. */
  url?: string;
  /** What the plugin finds in `api.pluginConfig`. */
  config?: Record<string, unknown>;
}

export interface Worker {
  readonly revision: string;
  /** Says goodbye, finishes the calls in hand (for 30 s at most, by default), and disconnects. */
  drain(timeoutMs?: number): Promise<void>;
}

/** Serves a plugin. Waits for a service if there is none; once this resolves, the coordinators know the plugin. */
export async function serve(entry: PluginEntry, options: ServeOptions = {}): Promise<Worker> {
  const plugin = await load(entry, options.config ?? {});
  const link = await Link.open(entry.id, options.url);
  const replica = new Replica(plugin, link);
  try {
    await replica.join();
  } catch (error) {
    await replica.drain();
    throw error;
  }
  return replica;
}

class Replica implements Worker {
  revision = "";
  private readonly id = randomBytes(6).toString("hex");
  private readonly runners: Runners;
  private readonly subscriptions: Subscription[] = [];
  private readonly leaving = new AbortController();
  private heart?: Promise<void>;
  private left?: Promise<void>;

  constructor(
    private readonly plugin: Plugin,
    private readonly link: Link,
  ) {
    this.runners = new Runners(plugin, link, this.id);
  }

  async join(): Promise<void> {
    const { link } = this;
    const receive = (data: Uint8Array) => this.runners.receive(data);
    this.revision = await this.registerPatiently({ dryRun: true });
    this.subscriptions.push(
      await link.subscribe(`call.*.*.${link.plugin}.${this.revision}`, receive, link.plugin),
      await link.subscribe(`replica.${link.plugin}.${this.id}`, receive),
    );
    await this.registerPatiently({});
    this.heart = this.beat();
  }

  drain(timeoutMs = 30_000): Promise<void> {
    return (this.left ??= this.leave(performance.now() + timeoutMs));
  }

  /** Says goodbye first, so that coordinators turn elsewhere before this replica stops listening. */
  private async leave(end: number): Promise<void> {
    this.leaving.abort();
    if (this.heart) {
      await this.heart;
      await this.tell("heartbeat", { revision: this.revision, leaving: true }, 3000).catch(() => {});
    }
    for (const subscription of this.subscriptions) {
      await this.link.patiently(() => subscription.drain());
      while (this.runners.busy && performance.now() < end) await sleep(10);
    }
    this.runners.close();
    await this.link.close();
  }

  private async registerPatiently(more: object): Promise<string> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.register(more);
      } catch (error) {
        if (!isUnavailable(error)) throw error;
        if (attempt === 30) console.error(`busmw: ${this.link.plugin} is waiting: ${(error as Error).message}`);
        await sleep(100);
      }
    }
  }

  private async register(more: object): Promise<string> {
    return (await this.tell("register", { manifest: this.plugin.manifest, ...more })).revision as string;
  }

  private async beat(): Promise<void> {
    const registered = performance.now();
    const { signal } = this.leaving;
    while (!signal.aborted) {
      const pause = sleep(HEARTBEAT_MS, undefined, { signal }).catch(() => {});
      try {
        const { known } = await this.tell("heartbeat", { revision: this.revision }, HEARTBEAT_MS);
        if (!known && !signal.aborted) await this.register({ ageMs: Math.round(performance.now() - registered) });
      } catch (error) {
        if (!isUnavailable(error)) console.error(`busmw: ${(error as Error).message}`); // decisions go on meanwhile
      }
      await pause;
    }
  }

  private tell(verb: string, body: object, timeout?: number): Promise<Record<string, unknown>> {
    return this.link.ask(verb, { replica: this.id, ...body }, timeout);
  }
}
