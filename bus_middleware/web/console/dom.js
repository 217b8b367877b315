// Builds the page from nodes. Whatever is not a node becomes text, with its unseen characters spelled out.

import { count, spell } from "./format.js";

export const MAX_CHARACTERS = 20_000;

// Controls, direction marks, fillers, variation selectors, the blank braille cell, and every space but the plain one.
const UNSEEN = /[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/u.source;
// Where such characters are ordinary: in a standard emoji, and as a wide space beside Japanese or Chinese.
const EMOJI = /(?=[\p{Extended_Pictographic}#*0-9][\uFE0F\u200D\p{Emoji_Modifier}\u{E0067}])\p{RGI_Emoji}/v.source;
const WIDE = /[\p{sc=Han}\u3001-\u3029\u3041-\u30ff\uff01-\uff60]/u.source;
const WIDE_SPACE = `(?<=${WIDE})\\u3000{1,8}|\\u3000{1,8}(?=${WIDE})`;
const unseenBut = (layout) => new RegExp(`${EMOJI}|${WIDE_SPACE}|((?:(?!${layout})${UNSEEN}){1,64})`, "gv");
const UNSEEN_IN_A_LINE = unseenBut(" ");
const UNSEEN_IN_LINES = unseenBut("[ \\n\\t]|\\r\\n");
const RIGHT_TO_LEFT = /([\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]+)/gu;

const codePoint = (character) => `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
const spelled = (run) => h("span.unseen", [...run].map(codePoint).join(" "));

/** `text`, with each match of the pattern's group given to `onMatch`, and the rest to `onRest`. */
function replaced(text, pattern, onMatch, onRest = (part) => part) {
  const fragment = new DocumentFragment();
  let end = 0;
  for (const { 1: match, index } of text.matchAll(pattern)) {
    if (!match) continue;
    fragment.append(onRest(text.slice(end, index)), onMatch(match));
    end = index + match.length;
  }
  fragment.append(onRest(text.slice(end)));
  return fragment;
}

/** Text past `limit` waits behind a `.more` button, so that one huge value cannot stall the page. */
function clipped(text, render, limit = MAX_CHARACTERS) {
  if (text.length <= limit) return render(text);
  const whole = h("span", render(text.slice(0, limit)));
  const onclick = () => whole.replaceChildren(render(text));
  whole.append(button(".more", `Show all ${count(text.length)} characters`, { onclick }));
  return whole;
}

const oneLine = (text) => replaced(text, UNSEEN_IN_A_LINE, spelled);
const inOrder = (text) => replaced(text, RIGHT_TO_LEFT, (word) => h("bdi", word));

/** Text that keeps its line breaks and tabs. */
export const lines = (text, limit) => clipped(text, (part) => replaced(part, UNSEEN_IN_LINES, spelled), limit);

/** The same with every word in its place: a browser would show `mv A B` as `mv B A` if both names were in Hebrew. */
export const verbatim = (text, limit) =>
  clipped(text, (part) => replaced(part, UNSEEN_IN_LINES, spelled, inOrder), limit);

function fill(element, children) {
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) element.append(child);
    else if (child || child === 0) element.append(clipped(spell(child), oneLine));
  }
  return element;
}

/** `h("p.note", ...children)`. Attributes go through `set`, so that an event's object can never be taken for them. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  return fill(element, children);
}

export const set = Object.assign;

export const button = (classes, label, properties) => set(h(`button${classes}`, label), { type: "button" }, properties);

export const link = (href, ...children) => set(h("a", children), { href });

export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return fill(element, children);
}

/** Replaces only the children that differ, which leaves focus and selected text alone in the others. */
export function show(parent, ...children) {
  const fresh = [...fill(new DocumentFragment(), children).childNodes];
  const stale = [...parent.childNodes];
  fresh.forEach((node, index) => {
    if (!stale[index]) parent.append(node);
    else if (!stale[index].isEqualNode(node)) stale[index].replaceWith(node);
  });
  for (const node of stale.slice(fresh.length)) node.remove();
}

/** Our own messages, and the service's, put commands in backticks. */
export const prose = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));
