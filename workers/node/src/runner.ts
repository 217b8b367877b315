/** Runs one plugin's calls: tier by tier, within their budgets, and up to a cap. One that never waits needs no timer. */

import { inspect } from "node:util";
import type { Encoded } from "./codec.js";
import { ABORT } from "./context.js";
import { Invoker } from "./invoking.js";
import { Job, Outbox } from "./job.js";
import type { Link } from "./link.js";
import { TOKEN, type Plugin } from "./plugin.js";
import type { Calls } from "./protocol.js";

const MAX_ERROR = 16_384;
const WORKING_MS = 100;
/** How long a slow call's answer is kept, for a resend that crosses it on the way. */
const REMEMBER_MS = 2000;
const MAX_QUEUED = 10_000;
const MAX_HELD_BYTES = 256 * 1024 * 1024;

/** The longest in the first tier: a handler with a shorter one times out alone. */
function budgetOf({ tiers }: Calls): number {
  return Math.max(...tiers[0].map(({ budgetMs }) => budgetMs));
}

export class Runner {
  private readonly jobs = new Map<string, Job>();
  /** Those of the jobs that have not started, oldest first. */
  private readonly queue = new Set<Job>();
  private readonly answered = new Map<string, Job>();
  readonly outbox: Outbox;
  private readonly invoker: Invoker;
  private heldBytes = 0;
  /** A moving average of a call's time. */
  private usualMs = 0;
  private timer?: NodeJS.Timeout;

  constructor(
    private readonly plugin: Plugin,
    link: Link,
    replica: string,
  ) {
    this.outbox = new Outbox(link, replica);
    this.invoker = new Invoker(plugin, link);
  }

  cancel(ids: string[]): void {
    for (const id of ids) this.end(this.jobs.get(id));
    this.startQueued();
  }

  get busy(): boolean {
    return this.jobs.size > 0;
  }

  close(): void {
    for (const job of this.jobs.values()) this.end(job);
    clearTimeout(this.timer);
    this.outbox.send();
  }

  admit(message: Calls): void {
    const { coordinator, tiers, calls } = message;
    if (typeof coordinator !== "string" || !TOKEN.test(coordinator)) throw new TypeError("its coordinator is no token");
    if (!tiers.length || !tiers.every((tier) => tier.length && tier.every(({ name }) => typeof name === "string"))) {
      throw new TypeError("a call must name a handler in each tier");
    }
    const now = performance.now();
    for (const call of calls) {
      const known = this.jobs.get(call.id) ?? this.answered.get(call.id);
      const job = known ?? new Job(call, message, now);
      if (known || (job.overloaded = this.isOverloaded(message))) {
        this.outbox.add(job);
        continue;
      }
      this.heldBytes += job.size;
      this.jobs.set(call.id, job);
      if (this.queue.size || this.jobs.size > this.plugin.concurrency) this.queue.add(job);
      else this.beginTier(job);
    }
    this.keepTime(WORKING_MS / 2);
    this.startQueued();
  }

  /** Whether there is no room, or a new call would spend more than a third of its budget in the queue. */
  private isOverloaded(message: Calls): boolean {
    const queued = this.queue.size;
    if (queued >= MAX_QUEUED || this.heldBytes > MAX_HELD_BYTES) return true;
    return queued > 0 && (queued * this.usualMs) / this.plugin.concurrency > budgetOf(message) / 3;
  }

  private startQueued(): void {
    if (!this.queue.size) return;
    for (const job of this.queue) {
      if (this.jobs.size - this.queue.size >= this.plugin.concurrency) break;
      this.queue.delete(job);
      job.queuedMs = performance.now() - job.received;
      this.beginTier(job);
    }
  }

  private beginTier(job: Job): void {
    const tier = job.message.tiers[job.tier];
    job.left = tier.length;
    for (const { name } of tier) this.run(job, name);
  }

  private run(job: Job, name: string): void {
    const start = performance.now();
    let result;
    try {
      const ctx = this.invoker.context(job, name);
      result = this.invoker.call(job, name, ctx);
      if (typeof (result as PromiseLike<unknown> | undefined)?.then === "function") {
        const running = (job.running ??= new Map()).set(name, ctx);
        Promise.resolve(result).then(
          (result) => {
            if (running.delete(name)) this.succeed(job, name, start, result);
            this.startQueued();
          },
          (error) => {
            if (running.delete(name)) this.fail(job, name, start, error);
            this.startQueued();
          },
        );
        return;
      }
    } catch (error) {
      return this.fail(job, name, start, error);
    }
    this.succeed(job, name, start, result);
  }

  private succeed(job: Job, name: string, start: number, value: unknown): void {
    let result;
    try {
      result = this.invoker.toWire(job, name, value);
    } catch (error) {
      return this.fail(job, name, start, error);
    }
    this.report(job, name, start, result);
  }

  private fail(job: Job, name: string, start: number, error: unknown): void {
    // The text may quote a secret, which only the bus can mask. So it is not printed, and is never cut.
    const { name: kind, message, stack = "" } = error instanceof Error ? error : new Error(inspect(error));
    const frames = stack.includes(message) ? stack.slice(stack.indexOf(message) + message.length) : "";
    const where = `${this.plugin.manifest.name}/${name}`;
    const at = frames.match(/\n {4}at .*/g)?.join("") ?? "";
    console.error(`busmw: ${where} failed with ${kind}; see \`busmw log ${job.call.eventId}\`${at}`);
    const text = message.length > MAX_ERROR ? `a text of ${message.length} characters` : message;
    this.report(job, name, start, null, `${kind}: ${text}`);
  }

  private report(job: Job, name: string, start: number, result: Encoded | null, error?: string): void {
    const now = performance.now();
    job.reports.push({ name, ms: now - start, result, error });
    job.spoke ||= result !== null || error !== undefined;
    this.outbox.add(job);
    this.advance(job, now);
  }

  /** Notes that one handler is done. The call stops after the first tier that has anything to say. */
  private advance(job: Job, now: number): void {
    if (--job.left) return;
    if (!job.spoke && job.tier + 1 < job.message.tiers.length) {
      job.tier++;
      job.tierSince = now;
      return this.beginTier(job);
    }
    this.usualMs += (now - job.received - job.queuedMs - this.usualMs) / 8;
    this.end(job);
    if (now - job.received > WORKING_MS) {
      job.tierSince = now;
      this.answered.set(job.call.id, job);
    }
  }

  private end(job: Job | undefined): void {
    if (!job) return;
    this.jobs.delete(job.call.id);
    this.queue.delete(job);
    this.heldBytes -= job.size;
    if (job.running?.size) for (const name of job.running.keys()) this.stop(job, name);
  }

  private stop({ running }: Job, name: string): boolean {
    running?.get(name)?.[ABORT]();
    return running?.delete(name) ?? false;
  }

  private keepTime(ms: number): void {
    if (this.jobs.size || this.answered.size) this.timer ??= setTimeout(() => this.tick(), ms);
  }

  /** Ends handlers whose budget has run out, and says "still working" for the rest. */
  private tick(): void {
    const now = performance.now();
    for (const job of this.jobs.values()) {
      if (!job.left && now - job.received > budgetOf(job.message) / 2) {
        this.end(job); // still queued: another replica can yet answer in time
        job.overloaded = true;
        this.outbox.add(job);
        continue;
      }
      for (const { name, budgetMs } of job.message.tiers[job.tier]) {
        if (now - job.tierSince > budgetMs && this.stop(job, name)) {
          job.spoke = true; // the coordinator keeps the same time, and needs no word of it
          this.advance(job, now);
        }
      }
      if (this.jobs.has(job.call.id) && now - job.received > WORKING_MS / 4) this.outbox.remind(job);
    }
    for (const [id, job] of this.answered) if (now - job.tierSince > REMEMBER_MS) this.answered.delete(id);
    this.startQueued();
    this.timer = undefined;
    this.keepTime(WORKING_MS);
  }
}
