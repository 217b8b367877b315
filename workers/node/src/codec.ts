/**
 * msgpack holding JSON's types.
 *
 * The general libraries change values that tool calls really hold: they refuse or rename a `__proto__` key, round
 * integers past 2^53 (or make every timestamp a bigint), write lone surrogates as invalid UTF-8, and turn a Map
 * into `{}`. Here an integer is a number while that is exact and a bigint beyond, and what is not JSON throws.
 */

import { isUtf8 } from "node:buffer";

export const MAX_DEPTH = 64;
const SHORT = 24; // characters; below this, a loop beats a call into the runtime

/** A value that `encode` has already written. */
export class Encoded {
  constructor(readonly bytes: Uint8Array) {}
}

/** `envelope` admits binary fields, which events never hold. */
export function decode(bytes: Uint8Array, envelope = false): unknown {
  const reader = new Reader(bytes, envelope);
  const value = reader.value(MAX_DEPTH);
  if (reader.at !== bytes.length) throw new RangeError("not one whole msgpack value");
  return value;
}

/** As in JSON.stringify, `undefined` fields are left out and `toJSON` is used. A lone surrogate becomes U+FFFD. */
export function encode(value: unknown): Uint8Array {
  const writer = new Writer();
  writer.value(value, MAX_DEPTH);
  return writer.buffer.subarray(0, writer.at);
}

function deeper(room: number): number {
  if (room === 0) throw new RangeError(`nested deeper than the limit of ${MAX_DEPTH} levels`);
  return room - 1;
}

function exact(integer: bigint): number | bigint {
  return Number.isSafeInteger(Number(integer)) ? Number(integer) : integer;
}

class Reader {
  at = 0;
  private readonly buffer: Buffer;

  constructor(
    bytes: Uint8Array,
    private readonly envelope: boolean,
  ) {
    this.buffer = Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  }

  value(room: number): unknown {
    const { buffer } = this;
    const code = buffer[this.take(1)];
    if (code < 0x80) return code;
    if (code < 0x90) return this.map(code - 0x80, deeper(room));
    if (code < 0xa0) return this.array(code - 0x90, deeper(room));
    if (code < 0xc0) return this.text(code - 0xa0);
    if (code >= 0xe0) return code - 0x100;
    if (code === 0xc0) return null;
    if (code === 0xc2 || code === 0xc3) return code === 0xc3;
    if (code === 0xca) return buffer.readFloatBE(this.take(4));
    if (code === 0xcb) return buffer.readDoubleBE(this.take(8));
    if (code === 0xcf) return exact(buffer.readBigUInt64BE(this.take(8)));
    if (code === 0xd3) return exact(buffer.readBigInt64BE(this.take(8)));
    if (code >= 0xde) return this.map(this.unsigned(2 << (code - 0xde)), deeper(room));
    if (code >= 0xdc) return this.array(this.unsigned(2 << (code - 0xdc)), deeper(room));
    if (code >= 0xd9) return this.text(this.unsigned(1 << (code - 0xd9)));
    if (code >= 0xcc && code <= 0xce) return this.unsigned(1 << (code - 0xcc));
    if (code >= 0xd0 && code <= 0xd2) return buffer.readIntBE(this.take(1 << (code - 0xd0)), 1 << (code - 0xd0));
    if (code >= 0xc4 && code <= 0xc6 && this.envelope) {
      return buffer.subarray(this.take(this.unsigned(1 << (code - 0xc4))), this.at);
    }
    throw new TypeError(`the msgpack type 0x${code.toString(16)} is not JSON`);
  }

  /** Moves past `size` bytes, and returns where they start. */
  private take(size: number): number {
    if ((this.at += size) > this.buffer.length) throw new RangeError("msgpack that ends early");
    return this.at - size;
  }

  private unsigned(size: number): number {
    return this.buffer.readUIntBE(this.take(size), size);
  }

  private text(size: number): string {
    const { buffer } = this;
    const start = this.take(size);
    if (size < SHORT) {
      const codes = new Array<number>(size);
      let seen = 0;
      for (let i = 0; i < size; i++) seen |= codes[i] = buffer[start + i];
      if (seen < 0x80) return String.fromCharCode.apply(null, codes);
    }
    const text = buffer.toString("utf8", start, this.at);
    if (text.includes("\ufffd") && !isUtf8(buffer.subarray(start, this.at))) throw new TypeError("text is not UTF-8");
    return text;
  }

  private array(length: number, room: number): unknown[] {
    const items = [];
    while (length--) items.push(this.value(room));
    return items;
  }

  private map(length: number, room: number): Record<string, unknown> {
    const map: Record<string, unknown> = {};
    while (length--) {
      const key = this.value(room);
      if (typeof key !== "string") throw new TypeError("a key is not a string");
      const value = this.value(room);
      if (key !== "__proto__") map[key] = value;
      else Object.defineProperty(map, key, { value, enumerable: true, writable: true, configurable: true });
    }
    return map;
  }
}

class Writer {
  at = 0;
  buffer = Buffer.allocUnsafe(512);

  value(value: unknown, room: number): void {
    this.reserve(9);
    if (value === null || value === undefined) this.buffer[this.at++] = 0xc0;
    else if (typeof value === "string") this.text(value);
    else if (typeof value === "boolean") this.buffer[this.at++] = value ? 0xc3 : 0xc2;
    else if (typeof value === "number") this.number(value);
    else if (typeof value === "bigint") this.integer(value);
    else if (typeof value === "object") this.object(value, room);
    else throw new TypeError(`a ${typeof value} is not JSON`);
  }

  private object(value: object, room: number): void {
    if (value instanceof Encoded) {
      this.reserve(value.bytes.length);
      this.buffer.set(value.bytes, this.at);
      this.at += value.bytes.length;
    } else if (Array.isArray(value)) {
      room = deeper(room);
      this.length(value.length, 0x90, 16, 0xdc);
      for (const item of value) this.value(item, room);
    } else if ("toJSON" in value && typeof value.toJSON === "function" && !Buffer.isBuffer(value)) {
      this.value(value.toJSON(), deeper(room));
    } else if (Object.prototype.toString.call(value) === "[object Object]") {
      room = deeper(room);
      const map = value as Record<string, unknown>;
      const keys = Object.keys(map).filter((key) => map[key] !== undefined);
      this.length(keys.length, 0x80, 16, 0xde);
      for (const key of keys) {
        this.text(key);
        this.value(map[key], room);
      }
    } else {
      throw new TypeError(`a ${value.constructor?.name} is not JSON`);
    }
  }

  private number(value: number): void {
    if (!Number.isFinite(value)) throw new TypeError(`the number ${value} is not JSON`);
    if (Number.isSafeInteger(value) && !Object.is(value, -0)) {
      if (value >= -32 && value < 0x80) this.buffer[this.at++] = value;
      else this.integer(BigInt(value));
    } else {
      this.buffer[this.at] = 0xcb;
      this.at = this.buffer.writeDoubleBE(value, this.at + 1);
    }
  }

  private integer(value: bigint): void {
    if (value < -(2n ** 63n) || value >= 2n ** 64n) {
      throw new RangeError("an integer is past the limit of 64 bits; send it as a string");
    }
    this.buffer[this.at] = value < 0n ? 0xd3 : 0xcf;
    this.at = this.buffer.writeBigUInt64BE(BigInt.asUintN(64, value), this.at + 1);
  }

  private text(text: string): void {
    if (text.length < SHORT) {
      this.reserve(SHORT);
      let seen = 0;
      for (let i = 0; i < text.length; i++) seen |= this.buffer[this.at + 1 + i] = text.charCodeAt(i);
      if (seen < 0x80) {
        this.buffer[this.at] = 0xa0 + text.length;
        this.at += 1 + text.length;
        return;
      }
    }
    const size = Buffer.byteLength(text);
    this.reserve(5 + size);
    this.length(size, 0xa0, 32, 0xda);
    this.at += this.buffer.write(text, this.at, size);
  }

  /** Writes a header: `small + length` below `limit`, else the 16-bit form `wide`, else the 32-bit one after it. */
  private length(length: number, small: number, limit: number, wide: number): void {
    if (length < limit) {
      this.buffer[this.at++] = small + length;
    } else {
      this.buffer[this.at] = length < 0x10000 ? wide : wide + 1;
      this.at = this.buffer.writeUIntBE(length, this.at + 1, length < 0x10000 ? 2 : 4);
    }
  }

  private reserve(size: number): void {
    if (this.at + size <= this.buffer.length) return;
    const larger = Buffer.allocUnsafe(Math.max(2 * this.buffer.length, this.at + size));
    this.buffer.copy(larger, 0, 0, this.at);
    this.buffer = larger;
  }
}
