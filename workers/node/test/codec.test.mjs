import assert from "node:assert/strict";
import { test } from "node:test";
import { decode, encode, MAX_DEPTH } from "../dist/codec.js";

const again = (value) => decode(encode(value));
const nested = (levels) => (levels ? [nested(levels - 1)] : 0);

test("an integer is a number while that is exact, and a bigint beyond", () => {
  assert.deepEqual(again([2n ** 53n - 1n, 2n ** 53n, -(2n ** 63n)]), [2 ** 53 - 1, 2n ** 53n, -(2n ** 63n)]);
  assert.throws(() => encode(2n ** 64n), /64 bits/);
});

test("a __proto__ key is data, and no prototype", () => {
  const value = again(JSON.parse('{"__proto__": {"block": true}}'));
  assert.deepEqual(Object.keys(value), ["__proto__"]);
  assert.equal(value.block, undefined);
});

test("undefined is absent, null is not, and a date is its JSON", () => {
  assert.deepEqual(again({ a: undefined, b: null, c: new Date(0) }), { b: null, c: "1970-01-01T00:00:00.000Z" });
});

test("text of every length survives, with U+FFFD for a lone surrogate", () => {
  for (const length of [...Array(600).keys(), 65_535, 65_536]) {
    const text = "x".repeat(length);
    assert.deepEqual(again([text, `${text}\ud83d`, { [text]: 1.5 }]), [text, `${text}\ufffd`, { [text]: 1.5 }]);
  }
});

test("what is not JSON is refused", () => {
  const loop = {};
  loop.loop = loop;
  const refused = [new Map(), new Set(), Buffer.from("a"), NaN, () => {}, Promise.resolve(), loop];
  for (const value of [...refused, nested(MAX_DEPTH)]) assert.throws(() => encode([value]));
  assert.deepEqual(again(nested(MAX_DEPTH)), nested(MAX_DEPTH));
});

test("no part of a value decodes", () => {
  const bytes = encode({ text: "日期", numbers: [1, 300, 0.5, 2n ** 60n] });
  for (let end = 0; end < bytes.length; end++) assert.throws(() => decode(bytes.subarray(0, end)));
});
