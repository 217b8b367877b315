/** Which strings in a tool's output are text for handlers to read. The twin of hosts/output_texts.py. */

import { isRecord } from "./values.js";
import type { Json } from "./verdict.js";

const BLOCK_TYPES = ["text", "image", "audio", "document", "resource", "resource_link", "base64"];
const MEDIA_TYPE_KEYS = ["mimeType", "mime_type", "mediaType", "media_type"];
const MEDIA_TYPE = /^(application|audio|image|text|video)(\/[^ ]*)?$/;
const FILE_KEYS = ["blob", "data"];
const DECODED = "decoded_";

/** Any other key is data, such as an address or a token. */
function isFieldName(key: string): boolean {
  const isUpper = key === key.toUpperCase() && key !== key.toLowerCase();
  return /^[\p{XID_Start}_]\p{XID_Continue}{0,31}$/u.test(key) && !isUpper && key.split(/\p{Nd}/u).length <= 3;
}

function isTag(key: string, value: unknown): boolean {
  if (typeof value !== "string") return false;
  return MEDIA_TYPE_KEYS.includes(key) ? MEDIA_TYPE.test(value) : key === "type" && BLOCK_TYPES.includes(value);
}

function isBase64(key: string, holder: Json): boolean {
  const isFile = FILE_KEYS.includes(key) && [...MEDIA_TYPE_KEYS, "uri"].some((each) => each in holder);
  return (isFile || key === "base64") && typeof holder[key] === "string" && !/[^A-Za-z0-9+/=\r\n]/.test(holder[key]);
}

/** Each string but the tags, the field names and binary data. */
export function textsIn(value: unknown, keys = true): string[] {
  if (typeof value === "string") return value ? [value] : [];
  if (Array.isArray(value)) return value.flatMap((item) => textsIn(item, keys));
  if (!isRecord(value)) return [];
  return Object.entries(value).flatMap(([key, item]) => [
    ...(keys && key && !isFieldName(key) ? [key] : []),
    ...(isTag(key, item) || isBase64(key, value) ? [] : textsIn(item, keys)),
  ]);
}

export function binaryDataIn(value: unknown): string[] {
  if (Array.isArray(value)) return value.flatMap(binaryDataIn);
  if (!isRecord(value)) return [];
  return Object.entries(value).flatMap(([key, item]) => (isBase64(key, value) ? [item] : binaryDataIn(item)));
}

/** A copy with new strings for old ones. An entry whose key became empty is dropped. */
export function replaced(value: unknown, became: Map<string, string>): any {
  if (typeof value === "string") return became.get(value) ?? value;
  if (Array.isArray(value)) return value.map((item) => replaced(item, became));
  if (!isRecord(value)) return value;
  const copy = new Map<string, unknown>();
  for (const [index, [key, item]] of Object.entries(value).entries()) {
    const name = isFieldName(key) ? key : (became.get(key) ?? key);
    if (name !== key && !name) continue;
    const isTaken = name !== key && (copy.has(name) || Object.hasOwn(value, name));
    copy.set(isTaken ? `${name} ${index}` : name, isTag(key, item) ? item : replaced(item, became));
  }
  return Object.fromEntries(copy);
}

/** Text files that a tool gives in base64. Handlers get `blob` as `decoded_blob`, and `data` as `decoded_data`. */
export class Base64Texts {
  readonly #originals = new Map<string, string>();

  decoded(value: unknown): any {
    return mapEntries(value, (key, holder) => {
      const text = FILE_KEYS.includes(key) && isBase64(key, holder) && textOf(Buffer.from(holder[key], "base64"));
      if (!text) return undefined;
      this.#originals.set(text, holder[key]);
      return [DECODED + key, text];
    });
  }

  encoded(value: unknown): any {
    if (!this.#originals.size) return value;
    return mapEntries(value, (key, { [key]: text }) => {
      const name = FILE_KEYS.find((each) => DECODED + each === key);
      if (!name || typeof text !== "string") return undefined;
      return [name, this.#originals.get(text) ?? Buffer.from(text).toString("base64")];
    });
  }
}

function textOf(data: Buffer): string | undefined {
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[data.toString("hex", 0, 2)];
  if (!encoding && data.includes(0)) return undefined;
  const text = new TextDecoder(encoding).decode(data);
  return text.includes("\0") || (text.split("\ufffd").length - 1) * 4 >= text.length ? undefined : text;
}

function mapEntries(value: unknown, change: (key: string, holder: Json) => [string, unknown] | undefined): unknown {
  if (Array.isArray(value)) return value.map((item) => mapEntries(item, change));
  if (!isRecord(value)) return value;
  return Object.fromEntries(
    Object.keys(value).map((key) => change(key, value) ?? [key, mapEntries(value[key], change)]),
  );
}
