/** One call inside a worker, and the answers on their way back. */

import type { Encoded } from "./codec.js";
import type { Context } from "./context.js";
import { VERSION, type Link } from "./link.js";
import type { Answer, Call, Calls } from "./protocol.js";

const BATCH_BYTES = 128 * 1024;

/** What became of one handler: an error, or else its result, which is null for no opinion. */
export interface Report {
  name: string;
  ms: number;
  result: Encoded | null;
  error?: string;
}

export class Job {
  /** An index into the call's tiers. */
  tier = 0;
  /** Handlers of that tier which have not answered; 0 until the job starts. */
  left = 0;
  tierSince: number;
  queuedMs = 0;
  spoke = false;
  overloaded = false;
  /** Handlers that have returned a promise which is still open. */
  running?: Map<string, Context>;
  readonly reports: Report[] = [];

  constructor(
    readonly call: Call,
    readonly message: Calls,
    readonly received: number,
  ) {
    this.tierSince = received;
  }

  get size(): number {
    return this.call.event.length + this.call.ctx.length;
  }
}

/** Handlers' names are users' text, and `__proto__` must be a key like any other. */
class ByName {
  [name: string]: any;
}
Object.setPrototypeOf(ByName.prototype, null);

/** Answers for one coordinator. It sends what it holds before it would outgrow a message. */
class Batch {
  private answers: Answer[] = [];
  private bytes = 0;

  constructor(
    private readonly most: number,
    private readonly publish: (answers: Answer[]) => void,
  ) {}

  add({ call: { id }, overloaded, queuedMs }: Job, reports: Report[]): void {
    if (reports.length === 0) {
      this.makeRoom(100);
      this.answers.push(overloaded ? { id, overloaded } : { id });
    }
    for (const { name, ms, result, error } of reports) {
      this.makeRoom(120 + 6 * name.length + (result?.bytes.length ?? 0) + 3 * (error?.length ?? 0));
      let answer = this.answers.at(-1);
      if (answer?.id !== id) this.answers.push((answer = { id }));
      if (queuedMs) answer.queuedMs = queuedMs;
      (answer.ms ??= new ByName())[name] = ms;
      if (error === undefined) (answer.results ??= new ByName())[name] = result;
      else (answer.errors ??= new ByName())[name] = error;
    }
  }

  send(): void {
    if (this.answers.length) this.publish(this.answers);
    this.answers = [];
    this.bytes = 0;
  }

  private makeRoom(bytes: number): void {
    if (this.bytes + bytes > this.most) this.send();
    this.bytes += bytes;
  }
}

/** Sends each coordinator all that became ready in one turn of the event loop, in one message. */
export class Outbox {
  private readonly ready = new Map<Job, Report[]>();

  constructor(
    private readonly link: Link,
    private readonly replica: string,
  ) {}

  /** Tells all that is known of the call. */
  add(job: Job, reports = job.reports): void {
    if (this.ready.size === 0) setImmediate(() => this.send());
    this.ready.set(job, reports);
  }

  /** Says "still working". */
  remind(job: Job): void {
    if (!this.ready.has(job)) this.add(job, []);
  }

  send(): void {
    const { link, replica } = this;
    const batches = new Map<string, Batch>();
    for (const [job, reports] of this.ready) {
      const { coordinator } = job.message;
      if (!batches.has(coordinator)) {
        const publish = (answers: Answer[]) =>
          link.send(`reply.${coordinator}.${link.plugin}`, { v: VERSION, replica, answers });
        batches.set(coordinator, new Batch(Math.min(BATCH_BYTES, link.maxResultBytes), publish));
      }
      batches.get(coordinator)!.add(job, reports);
    }
    this.ready.clear();
    for (const batch of batches.values()) batch.send();
  }
}
