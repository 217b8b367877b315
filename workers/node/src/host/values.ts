/** A host's values as JSON for the bus, and back. */

import { isDeepStrictEqual } from "node:util";
import { BusError } from "../errors.js";
import { hiddenEntries } from "./properties.js";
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
  return value;
}

/** `check` sees each value first. */
export function toJson(value: unknown, check?: (key: string, value: unknown) => void): any {
  if (typeof value === "string") return value;
  const ancestors: { original: unknown; shown: unknown }[] = [];
  const isAncestor = (item: unknown) => ancestors.some(({ original }) => original === item);
  function replacer(this: Json, key: string, item: unknown): unknown {
    check?.(key, item);
    const shown = spelled.call(this, key, item);
    if (typeof shown !== "object" || shown === null) return shown;
    while (ancestors.length && ancestors.at(-1)!.shown !== this) ancestors.pop();
    if (isAncestor(item)) throw new TypeError("a value holds itself");
    const entry = { original: item, shown };
    ancestors.push(entry);
    const hidden = isRecord(shown) && !(item instanceof Map) ? hiddenEntries(item) : [];
    if (hidden.length) entry.shown = { ...shown, ...Object.fromEntries(hidden.filter(([, it]) => !isAncestor(it))) };
    return entry.shown;
  }
  return JSON.parse(JSON.stringify(value, replacer) ?? "null");
}

/** A tool whose input is no object has the one parameter `input`. */
export function toParams(input: unknown): Json {
  return toJson(isRecord(input) ? input : { input }, (key, value) => {
    // JSON would say null, and the policy would judge another call than the one that runs.
    if (typeof value === "number" && !Number.isFinite(value)) throw new BusError(`${key} is not a finite number`);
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
  // Of the same class, with each getter replaced by its value. What JSON left out before, it still leaves out.
  const hidden = new Set(hiddenEntries(original).map(([key]) => key));
  const instance = Object.create(Object.getPrototypeOf(original));
  for (const key of new Set([...Object.keys(rewritten), ...hidden])) {
    const value = key in original ? restored(original[key], copy[key], rewritten[key]) : rewritten[key];
    const kept = Object.hasOwn(rewritten, key) ? value : undefined;
    Object.defineProperty(instance, key, {
      value: kept,
      enumerable: !hidden.has(key),
      writable: true,
      configurable: true,
    });
  }
  return instance;
}
