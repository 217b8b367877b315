/** All that code can read from an object, where `JSON.stringify` sees only its own enumerable properties. */

import { isBoxedPrimitive } from "node:util/types";

/** An error may hold a socket, and a getter may make objects without end. */
const MAX_OBJECTS = 10_000;

/** Getters of its classes, and own properties that are not enumerable. One that throws is left out. */
export function hiddenEntries(value: any): [string, unknown][] {
  if (isBoxedPrimitive(value)) return [];
  const names = new Set(Object.getOwnPropertyNames(value));
  for (let at = Object.getPrototypeOf(value); at; at = Object.getPrototypeOf(at)) {
    if (at !== Object.prototype) for (const name of Object.getOwnPropertyNames(at)) names.add(name);
  }
  for (const name of ["__proto__", ...Object.keys(value)]) names.delete(name);
  return [...names].flatMap((name): [string, unknown][] => {
    try {
      const item = value[name];
      return typeof item === "function" ? [] : [[name, item]];
    } catch {
      return [];
    }
  });
}

/** What an error holds beside `text`, such as a cause or a response's body. Throws if that is too much to read. */
export function heldBy(error: unknown, text: string): unknown {
  const seen = new Set<object>();
  function read(value: any): unknown {
    if (typeof value === "string") return text.includes(value) ? undefined : value;
    if (typeof value === "function" || value === null || seen.has(value)) return undefined;
    if (typeof value !== "object" || value instanceof Uint8Array) return value;
    if (seen.add(value).size > MAX_OBJECTS) throw new RangeError("too many objects");
    const isList = Array.isArray(value) || value instanceof Set || value instanceof Map || value instanceof Headers;
    if (isList) return Array.from(value as Iterable<unknown>, read);
    const fields = Object.fromEntries([...Object.entries(value), ...hiddenEntries(value)]);
    if (typeof fields.stack === "string") fields.stack = fields.stack.replace(/\n +at .*/g, "");
    const held = Object.entries(fields)
      .map(([key, item]) => [key, read(item)])
      .filter(([, item]) => item !== undefined);
    return held.length ? Object.fromEntries(held) : undefined;
  }
  return read(error);
}
