/** One tool of `ai`, run through its checked call. */

import type { CheckedCall } from "../host/call.js";
import { isRecord } from "../host/values.js";
import type { Json } from "../host/verdict.js";
import type { Tool, ToolOptions } from "./types.js";

const UNREADABLE =
  "The tool ran, but its result is withheld: toModelOutput fails once it is redacted. Tell the operator.";

/** `within` runs the tool's own code. */
export type Begin = (
  input: unknown,
  options: ToolOptions,
) => { call: CheckedCall; within: <Value>(work: () => Value) => Value };

/** Why the calls of this tool cannot be checked, if they cannot. */
export function obstacle(tool: Tool): string | undefined {
  if (tool.isProviderExecuted) return "the provider runs it";
  if (!tool.execute) return "it has no execute function";
  if (tool.experimental_toolCaller || Symbol.for("vercel.ai.toolSearch") in tool) return "ai replaces its function";
  return undefined;
}

export function guardedTool(tool: Tool, begin: Begin): Tool {
  /** By the call's input, since a provider may repeat an id. */
  const calls = new WeakMap<object, CheckedCall>();

  async function* results(input: unknown, options: ToolOptions) {
    const { call, within } = begin(input, options);
    if (isRecord(input)) calls.set(input, call);
    const steps = call.results((allowed) => tool.execute!(allowed, options), options.abortSignal);
    try {
      for (let step; !(step = await within(() => steps.next())).done;) yield step.value;
    } catch (error) {
      if (!call.warnings.size || options.abortSignal?.aborted) throw error;
      const text = error instanceof Error ? error.message : typeof error === "string" ? error : JSON.stringify(error);
      throw new Error(`${text}\n${spell(call.warnings)}`, { cause: error });
    } finally {
      await steps.return(undefined);
    }
  }

  async function lastResult(input: unknown, options: ToolOptions) {
    let last;
    for await (last of results(input, options));
    return last;
  }

  return {
    ...tool,
    // `ai` must be told at once whether results will stream, and the tool cannot be called before its verdict.
    execute: tool.execute!.constructor.name === "AsyncGeneratorFunction" ? results : lastResult,
    async toModelOutput(options: Json) {
      const call = calls.get(options.input);
      let output;
      try {
        output = await (tool.toModelOutput?.(options) ?? plainOutput(options.output));
      } catch (error) {
        // A redacted copy has no private fields, so a method that reads one throws.
        if (!call?.isRedacted) throw error;
        output = { type: "error-text", value: UNREADABLE };
      }
      return call?.warnings.size ? withText(output, spell(call.warnings)) : output;
    },
  };
}

const spell = (warnings: Set<string>) => [...warnings].map((warning) => `Warning: ${warning}`).join("\n");

function plainOutput(value: unknown): Json {
  if (typeof value === "string") return { type: "text", value };
  return { type: "json", value: JSON.parse(JSON.stringify(value) ?? "null") };
}

function withText(output: Json, text: string): Json {
  const { type, value } = output;
  if (type === "content") return { ...output, value: [...value, { type: "text", text }] };
  if (type.endsWith("text")) return { ...output, value: `${value}\n${text}` };
  if (!type.endsWith("json")) return output;
  return { ...output, type: type.replace("json", "text"), value: `${JSON.stringify(value)}\n${text}` };
}
