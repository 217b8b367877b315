// What a rewrite changed, field by field and word by word.

import { h, lines } from "../dom.js";
import { count, spell } from "../format.js";
import { isObject, literal } from "./common.js";

const MAX_FIELDS = 100;
const MAX_COMPARISONS = 1_000_000;

/** How many unchanged characters are shown on each side of a change. */
const CONTEXT = 80;

const wordsOf = (text) => text.match(/[\p{L}\p{N}_]+|[^]/gu) ?? [];

/** For each side, which words are in a longest common subsequence. Past the limit, only the common ends are. */
function shared(a, b) {
  const kept = [a.map(() => true), b.map(() => true)];
  let [start, endA, endB] = [0, a.length, b.length];
  while (start < endA && start < endB && a[start] === b[start]) start++;
  while (start < endA && start < endB && a[endA - 1] === b[endB - 1]) [endA, endB] = [endA - 1, endB - 1];
  kept[0].fill(false, start, endA);
  kept[1].fill(false, start, endB);
  const [rows, columns] = [endA - start, endB - start];
  if (rows * columns > MAX_COMPARISONS) return kept;
  const same = (i, j) => a[start + i] === b[start + j];
  const longest = Array.from({ length: rows + 1 }, () => new Uint16Array(columns + 1));
  for (let i = rows - 1; i >= 0; i--) {
    for (let j = columns - 1; j >= 0; j--) {
      longest[i][j] = same(i, j) ? longest[i + 1][j + 1] + 1 : Math.max(longest[i + 1][j], longest[i][j + 1]);
    }
  }
  for (let i = 0, j = 0; i < rows && j < columns;) {
    if (same(i, j)) kept[0][start + i++] = kept[1][start + j++] = true;
    else if (longest[i + 1][j] >= longest[i][j + 1]) i++;
    else j++;
  }
  return kept;
}

function abridged(text) {
  if (text.length <= 4 * CONTEXT) return lines(text);
  const [start, end] = [text.slice(0, CONTEXT), text.slice(-CONTEXT)];
  const left = h("span.skipped", `${count(text.length - 2 * CONTEXT)} unchanged characters`);
  return [lines(start.replace(/\p{Cs}$/u, "")), left, lines(end.replace(/^\p{Cs}/u, ""))];
}

function highlighted(words, kept) {
  const runs = [];
  words.forEach((word, index) => {
    if (kept[index] === kept[index - 1]) runs.at(-1).text += word;
    else runs.push({ text: word, kept: kept[index] });
  });
  return runs.map((run) => (run.kept ? abridged(run.text) : h("mark", lines(run.text, 2000))));
}

function change([name, ...values]) {
  const texts = values.map((value) => spell(value, 2) ?? "");
  const words = texts.map(wordsOf);
  const sides = shared(...words).map((kept, side) => highlighted(words[side], kept));
  const line = (tag, side) => values[side] !== undefined && h(tag, literal(values[side], sides[side]));
  return h("div", h("dt", name), h("dd", line("del", 0), line("ins", 1)));
}

/** Null if the two are the same. */
export function diff(name, before, after) {
  if (JSON.stringify(before) === JSON.stringify(after)) return null;
  let changes = [[name, before, after]];
  if (isObject(before) && isObject(after)) {
    const sides = [before, after].map((object) => new Map(Object.entries(object)));
    const changed = [...new Set([...sides[0].keys(), ...sides[1].keys()])]
      .map((key) => [key, sides[0].get(key), sides[1].get(key)])
      .filter(([, old, fresh]) => JSON.stringify(old) !== JSON.stringify(fresh));
    if (changed.length && changed.length <= MAX_FIELDS) changes = changed;
  }
  return h("dl.fields.diff", changes.map(change));
}
