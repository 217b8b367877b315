/** The tool calls of one step. `ai` asks about each in turn, and runs none until it has asked about all. */

import { setTimeout as sleep } from "node:timers/promises";

/** How long a step's allowed calls are held up for the verdicts on its later ones. */
const HOLD_MS = 1000;

export class StepCalls {
  /** The id of each, once the model's reply has ended. */
  ids: Promise<string[]> = Promise.resolve([]);
  hasAllowedCall = false;
  #holdEnds?: Promise<undefined>;

  constructor(readonly session: string) {}

  /** `ai` matches an answer to its call by the id alone. */
  async repeats(toolCallId: string): Promise<boolean> {
    return (await this.ids).filter((id) => id === toolCallId).length > 1;
  }

  /** Waits for the decision, but not for long if it may need the result of a call that it holds up. */
  async inTime<Decision>(decide: () => Promise<Decision>): Promise<{ decision: Promise<Decision>; isLate: boolean }> {
    if (this.hasAllowedCall) await this.ids;
    const decision = decide();
    const limit = this.hasAllowedCall ? [(this.#holdEnds ??= sleep(HOLD_MS, undefined, { ref: false }))] : [];
    return { decision, isLate: !(await Promise.race([decision, ...limit])) };
  }
}
