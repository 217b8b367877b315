/** One tool call: its verdict, the screening of what it gives, and its report. */

import { createHash, randomUUID } from "node:crypto";
import { BusError } from "../errors.js";
import { withPaths } from "../shared/paths.js";
import type { Connection } from "./connection.js";
import { Output } from "./output.js";
import { heldBy } from "./properties.js";
import { isRecord, restored, toJson, toParams } from "./values.js";
import { Refused, refusing, type Json, type Verdict } from "./verdict.js";

/** A verdict, with what it was given on. If that is `ask` its holder can answer, so no model or client may see it. */
export interface Decision {
  verdict: Verdict;
  digest: string;
}

const sortedKeys = (_: string, value: unknown) =>
  isRecord(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;

/** The same in any order of keys, which a store of messages may change. */
export const digestOf = (value: unknown) =>
  createHash("sha256").update(JSON.stringify(value, sortedKeys)).digest("hex");

export const refusal = (reason: string): Decision => ({
  verdict: { outcome: "block", reason, result: {} },
  digest: "",
});

/** As `ai` spells an error for the model. */
const spell = (error: unknown) => (isRecord(error) && !(error instanceof Error) ? JSON.stringify(error) : `${error}`);

const isStream = (value: any): value is AsyncIterable<unknown> => typeof value?.[Symbol.asyncIterator] === "function";

export class CheckedCall<Input = unknown> {
  readonly warnings = new Set<string>();
  /** Made when the call is run, unless it is there by then. */
  decision?: Decision | Promise<Decision>;
  /** Whether the policy has changed a result. */
  isRedacted = false;
  readonly #names: { toolName: string; toolCallId: string };

  constructor(
    private readonly connection: Connection,
    toolName: string,
    private readonly input: Input,
    readonly ctx: Json,
    toolCallId: string = randomUUID(),
  ) {
    this.#names = { toolName, toolCallId };
  }

  /** Never rejects: what goes wrong is a verdict that blocks. */
  async decide(signal?: AbortSignal): Promise<Decision> {
    try {
      return await refusing(this.#notRun, async () => {
        const event = this.#event(toParams(this.input));
        const verdict = await this.connection.emit("before_tool_call", event, this.ctx, signal);
        return { verdict, digest: this.#digest(event, verdict) };
      });
    } catch (error) {
      return refusal((error as Refused).message);
    }
  }

  /** The last of `results`. */
  async run(tool: (input: Input) => unknown, signal?: AbortSignal): Promise<any> {
    let last;
    for await (last of this.results(tool, signal));
    return last;
  }

  /** Runs the tool if it may, and screens its result, or each one that it yields, and its error. */
  async *results(tool: (input: Input) => unknown, signal?: AbortSignal): AsyncGenerator<unknown> {
    const { input, params } = await refusing(this.#notRun, () => this.#allowed(signal));
    const started = performance.now();
    let end: Json = { failed: true };
    let isReported = false;
    const report = () => {
      if (!isReported) this.#report({ params, durationMs: performance.now() - started, ...end });
      isReported = true;
    };
    try {
      const given = await tool(input);
      if (isStream(given)) {
        for await (const result of given) yield await this.#screen((end.result = result), false);
        end.failed = undefined;
      } else {
        end = { result: given };
        // First, so that the bus knows of it before the model's next call.
        report();
        yield await this.#screen(given, false);
      }
    } catch (error) {
      if (error instanceof Withheld || (signal?.aborted && error === signal.reason)) throw error;
      throw await refusing(this.#withheld(true), () => {
        end.error = spell(error);
        report();
        return this.#screenError(error, end.error);
      });
    } finally {
      report();
    }
  }

  get #notRun(): string {
    return `${this.#names.toolName} was not run`;
  }

  #withheld(isError: boolean): string {
    return `${this.#names.toolName} ran${isError ? " and failed, but its error" : ", but its result"} is withheld`;
  }

  #event(params: Json): Json {
    return withPaths({ ...this.#names, params }, this.ctx);
  }

  /** With where its paths lead, which a pause or another call may change. */
  #digest(event: Json, { result }: Verdict): string {
    return digestOf([event, result?.params && this.#event(result.params)]);
  }

  async #allowed(signal?: AbortSignal): Promise<{ input: Input; params: Json }> {
    const decision = await (this.decision ?? this.decide(signal));
    const verdict = await this.connection.wait(decision.verdict, signal);
    if (verdict.outcome !== "allow") throw new Refused(verdict.reason || "refused by the policy");
    signal?.throwIfAborted();
    const asked = toParams(this.input);
    if (decision.digest !== this.#digest(this.#event(asked), verdict)) {
      throw new BusError("the call, or where its paths lead, has changed since it was checked. Send it again.");
    }
    for (const warning of verdict.warnings ?? []) this.warnings.add(warning);
    const { params } = verdict.result;
    if (!params) return { input: this.input, params: asked };
    return { input: isRecord(this.input) ? restored(this.input, asked, toJson(params)) : params.input, params };
  }

  async #screen(value: unknown, isError: boolean): Promise<unknown> {
    const hook = "tool_result_persist";
    if (value == null || this.connection.hasNoHandler(hook)) return value;
    const effect = this.#withheld(isError);
    return refusing(effect, async () => {
      const copy = toJson(value);
      const output = new Output(copy);
      const event = { ...this.#names, message: { ...this.#names, ...output.message(isError) } };
      const { outcome, reason, result, warnings = [] } = await this.connection.emit(hook, event, this.ctx);
      if (outcome !== "allow") throw new Refused(`${effect}. ${reason || "refused by the policy"}`);
      for (const warning of warnings) this.warnings.add(warning);
      const left = result.message ? restored(value, copy, output.rewritten(result.message)) : value;
      this.isRedacted ||= left !== value;
      return left;
    }).catch((error) => Promise.reject(new Withheld(error.message)));
  }

  /** A rewritten error is a new one, since the old one's stack, cause and fields may hold the same text. */
  async #screenError(error: unknown, text: string): Promise<unknown> {
    const left = (await this.#screen(text, true)) as string;
    if (left === text && (await this.#holdsNothingToRedact(error, text))) return error;
    const name = error instanceof Error && left.startsWith(`${error.name}: `) ? error.name : undefined;
    return name ? Object.assign(new Error(left.slice(name.length + 2)), { name }) : new Error(left);
  }

  async #holdsNothingToRedact(error: unknown, text: string): Promise<boolean> {
    if (this.connection.hasNoHandler("tool_result_persist")) return true;
    try {
      const held = heldBy(error, text);
      return (await this.#screen(held, true)) === held;
    } catch {
      return false;
    }
  }

  /** Waits for nothing, and never fails a call that has run. */
  #report({ result, ...event }: Json): void {
    try {
      event.result = toJson(result);
    } catch {
      event.failed = true;
    }
    void this.connection.emit("after_tool_call", { ...this.#names, ...event }, this.ctx);
  }
}

/** Tells the refusal of an output from an error of the tool's own, which is yet to be screened. */
class Withheld extends Refused {}
