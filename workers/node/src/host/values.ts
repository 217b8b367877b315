/** A host's values as JSON for the bus, and back. */

import { isDeepStrictEqual } from "node:util";
import { BusError } from "../errors.js";
import type { Json } from "./verdict.js";

export function isRecord(value: unknown): value is Json {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Also what `JSON.stringify` would leave out or fail on. */
function spelled(this: Json, key: string, value: unknown): unknown {
  const original = this[key];
  if (original instanceof Uint8Array) return Buffer.from(original).toString();
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Set) return [...value];
  if (value instanceof Error) return { ...value, name: value.name, message: value.message };
  return value;
}

export function toJson(value: unknown, replacer = spelled): any {
  return typeof value === "string" ? value : JSON.parse(JSON.stringify(value, replacer) ?? "null");
}

/** A tool whose input is no object has the one parameter `input`. */
export function toParams(input: unknown): Json {
  return toJson(isRecord(input) ? input : { input }, function (key, value) {
    // JSON would say null, and the policy would judge another call than the one that runs.
    if (typeof value === "number" && !Number.isFinite(value)) throw new BusError(`${key} is not a finite number`);
    return spelled.call(this, key, value);
  });
}

/** `rewritten`, with the original of each part that is as it was in `copy`, so that a Date stays a Date. */
export function restored(original: any, copy: any, rewritten: any): any {
  if (isDeepStrictEqual(copy, rewritten)) return original;
  if ([original, copy, rewritten].every(Array.isArray)) {
    return rewritten.map((item: unknown, at: number) => restored(original[at], copy[at], item));
  }
  if (original instanceof Uint8Array && typeof rewritten === "string") return Buffer.from(rewritten);
  if (original instanceof Set && Array.isArray(rewritten)) return new Set(rewritten);
  if (![original, copy, rewritten].every(isRecord)) return rewritten;
  if (original instanceof Map) return new Map(Object.entries(rewritten));
  if (original.toJSON) return rewritten;
  const part = (key: string, item: unknown) => (key in original ? restored(original[key], copy[key], item) : item);
  return Object.fromEntries(Object.entries(rewritten).map(([key, item]) => [key, part(key, item)]));
}
