/**
 * A tool's output on its way through `tool_result_persist`, and back into its own shape. The twin of hosts/output.py.
 *
 * Most handlers read only text blocks. So each text in the rest of an output is shown to them as a block too.
 */

import { Base64Texts, binaryDataIn, replaced, textsIn } from "./texts.js";
import { isRecord } from "./values.js";
import type { Json } from "./verdict.js";

const MAX_SEARCHED = 256;

const textBlock = (text: string) => ({ type: "text", text });
const textOf = (block: any): string => (typeof block?.text === "string" ? block.text : "");
const joined = (blocks: unknown[]) => blocks.map(textOf).filter(Boolean).join("\n");

function isMcpResult(value: any): boolean {
  return Array.isArray(value?.content) && value.content.every((block: any) => typeof block?.type === "string");
}

export class Output {
  readonly #value: unknown;
  readonly #base64 = new Base64Texts();
  readonly #content: unknown[] = [];
  readonly #details: unknown;
  readonly #extra: Json = {};
  readonly #texts: Set<string>;
  readonly #appended: Set<string>;
  readonly #blocks: unknown[];

  /** `value` is JSON. */
  constructor(value: unknown) {
    this.#value = value;
    const decoded = this.#base64.decoded(value);
    if (typeof value === "string") this.#content = [textBlock(value)];
    else if (!isMcpResult(value)) this.#details = decoded;
    else ({ content: this.#content, structuredContent: this.#details, ...this.#extra } = decoded);
    this.#texts = new Set(textsIn([this.#content, this.#details, this.#extra]));
    const shown = new Set(this.#content.map(textOf));
    this.#appended = new Set([...this.#texts].filter((text) => !shown.has(text)));
    this.#blocks = [...this.#content, ...[...this.#appended].map(textBlock)];
  }

  message(isError: boolean): Json {
    const extra = Object.keys(this.#extra).length ? this.#extra : undefined;
    isError ||= extra?.isError === true;
    return { role: "toolResult", content: this.#blocks, details: this.#details, extra, isError };
  }

  /** The value as the handlers' `message` leaves it. */
  rewritten({ content = [], details = this.#details, extra = this.#extra }: Json): unknown {
    const blocks: unknown[] = Array.isArray(content) ? content : [textBlock(String(content))];
    const isPaired = blocks.length === this.#blocks.length;
    const kept = isPaired
      ? blocks.slice(0, this.#content.length)
      : blocks.filter((block) => !this.#appended.has(textOf(block)));
    if (typeof this.#value === "string") return joined(kept);

    const became = isPaired
      ? new Map(this.#blocks.map((block, at) => [textOf(block), textOf(blocks[at])]))
      : this.#salvage(blocks);
    const files = new Set(binaryDataIn(blocks));
    for (const data of binaryDataIn(this.#content)) if (!files.has(data)) became.set(data, "");
    became.delete("");
    if (!isMcpResult(this.#value)) return this.#base64.encoded(replaced(details, became));
    return this.#base64.encoded({
      ...replaced(isRecord(extra) ? extra : {}, became),
      // A block's own text is already as the handlers left it.
      content: kept.map((block) => ({ ...replaced(block, became), ...(textOf(block) && { text: textOf(block) }) })),
      ...(details !== undefined && { structuredContent: replaced(details, became) }),
    });
  }

  /** With blocks added or dropped, a text stays only if it is still there. The longest lost one holds the rest. */
  #salvage(blocks: unknown[]): Map<string, string> {
    const kept = new Set(blocks.map(textOf));
    const rest = joined(blocks.filter((block) => !this.#texts.has(textOf(block))));
    const searched = this.#texts.size <= MAX_SEARCHED ? rest : "";
    const lost = [...this.#texts].filter((text) => !kept.has(text) && !searched.includes(text));
    const became = new Map(lost.map((text) => [text, ""]));
    const values = textsIn(this.#details, false).filter((text) => became.has(text));
    const [longest] = values.sort((a, b) => b.length - a.length);
    return longest ? became.set(longest, rest) : became;
  }
}
