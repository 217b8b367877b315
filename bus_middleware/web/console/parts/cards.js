// A live list of cards with buttons, in which no button moves under the pointer.
//
// - New cards go at the end, and a settled card keeps its place and its size.
// - Settled cards leave only when nobody is aiming at the list, when no button is left in it, or on request.
// - A button that has just appeared or moved is off for a moment, so a click meant for something else misses it.

import { getAll, poll } from "../api.js";
import { button, h, set, show } from "../dom.js";
import { heading, toneOf } from "./common.js";
import { aimedAt } from "./pointing.js";

const ARM_MS = 600;
const LINGER_MS = 4000;

export class Card {
  settledAt = null;
  #buttons = h("fieldset");
  #outcome = set(h("p.outcome"), { role: "status" });
  #problem = set(h("p.problem.bad"), { role: "alert" });
  #arming;

  constructor(name, body, hint, buttons) {
    show(this.#buttons, buttons);
    const footer = h("footer", h("div.hint", hint, this.#problem), this.#buttons, this.#outcome);
    this.element = set(h("article.card.panel", h("div.body", body), footer), { tabIndex: -1, ariaLabel: name });
  }

  arm() {
    clearTimeout(this.#arming);
    this.#buttons.disabled = true;
    this.#arming = setTimeout(() => (this.#buttons.disabled = false), ARM_MS);
  }

  /** Runs a button's request. Focus goes to the card, so that a key held down cannot press anything else. */
  async act(work) {
    this.element.focus({ preventScroll: true });
    this.#buttons.inert = true;
    show(this.#problem);
    try {
      await work();
    } catch (error) {
      show(this.#problem, (this.#problem.title = error.message.replaceAll("`", "")));
    }
    this.#buttons.inert = false;
  }

  settle(outcome, words) {
    this.settledAt ??= performance.now();
    this.element.classList.add("settled");
    show(this.#outcome, h(`span.state.${toneOf(outcome)}`, words));
  }
}

/** The view of the listing `name`. `build(item)` makes a Card, and `gone(card)` settles one that has left it. */
export function cardList({ name, title, about, nothing, build, gone, everyMs }, signal) {
  const cards = new Map();
  const list = h("div.cards");
  const clear = button("", "Clear settled", { disabled: true, onclick: () => sweep(0) });
  const open = () => [...cards].filter(([, card]) => card.settledAt === null);

  function sweep(lingerMs) {
    let moved = false;
    for (const [id, card] of cards) {
      if (card.settledAt !== null && performance.now() - card.settledAt >= lingerMs) {
        card.element.remove();
        moved = cards.delete(id);
      }
    }
    if (moved) for (const card of cards.values()) card.arm();
    if (!cards.size && !nothing.isConnected) list.append(nothing);
    clear.disabled = open().length === cards.size;
  }

  async function refresh() {
    const items = new Map((await getAll(name)).map((item) => [`${item.id} ${item.createdAt}`, item]));
    for (const [key, item] of items) {
      if (cards.has(key)) continue;
      const card = set(build(item), { id: item.id });
      cards.set(key, card);
      nothing.remove();
      list.append(card.element);
      card.arm();
    }
    for (const [key, card] of open()) if (!items.has(key)) await gone(card);
    sweep(open().length && aimedAt(list, Infinity) ? Infinity : LINGER_MS);
  }

  poll(refresh, everyMs, signal);
  return h("section.view.narrow", heading(title, about, clear), list);
}
