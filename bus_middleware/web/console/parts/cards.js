// A live list of cards with buttons, in which no button moves under the pointer.
//
// - New cards go at the end, and take their rank only when nobody is aiming. A settled card keeps its place and size.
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
  /** It has news that must not be missed, so it leaves only on request. */
  isKept = false;
  #buttons = h("fieldset");
  #outcome = set(h("p.outcome"), { role: "status" });
  #problem = set(h("p.problem.bad"), { role: "alert" });
  #arming;

  /** `subject` stands beside the buttons, which may be far below the title. */
  constructor(name, body, subject, hint, buttons) {
    show(this.#buttons, buttons);
    const footer = h(
      "footer",
      h("p.subject", subject),
      h("div.answer", h("div.hint", hint, this.#problem), this.#buttons, this.#outcome),
    );
    this.element = set(h("article.card.panel", h("div.body", body), footer), { tabIndex: -1, ariaLabel: name });
  }

  get isBusy() {
    return this.#buttons.inert;
  }

  /** Is given its item as each refresh finds it. */
  update() {}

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

/**
 * The view of the listing `name`. `build(item)` makes a Card, and `gone(card)` settles one that has left it.
 * Cards of a lower `rank(item)` come first. `tools` go above the list, and `onChange(cards)` follows each refresh.
 */
export function cardList(
  { name, title, about, nothing, build, gone, everyMs, rank = () => 0, tools, onChange },
  signal,
) {
  const cards = new Map();
  const list = h("div.cards");
  const clear = button("", "Clear settled", { disabled: true, onclick: () => sweep(() => true) });
  const sorter = button("", "Sort", { disabled: true, title: "Put the most severe first", onclick: sort });
  const open = () => [...cards].filter(([, card]) => card.settledAt === null);
  const ranked = () => [...cards.values()].sort((a, b) => rank(a.item) - rank(b.item)).map((card) => card.element);
  const isSorted = () => ranked().every((element, place) => element === list.children[place]);
  const armAll = () => cards.forEach((card) => card.arm());

  function sort() {
    if (!isSorted()) {
      list.append(...ranked());
      armAll();
    }
    sorter.disabled = true;
  }

  function sweep(mayLeave) {
    const leaving = [...cards].filter(([, card]) => card.settledAt !== null && mayLeave(card));
    for (const [key, card] of leaving) {
      card.element.remove();
      cards.delete(key);
    }
    if (leaving.length) armAll();
    if (!cards.size && !nothing.isConnected) list.append(nothing);
    clear.disabled = open().length === cards.size;
  }

  async function refresh() {
    const items = new Map((await getAll(name)).map((item) => [`${item.id} ${item.createdAt}`, item]));
    const wasEmpty = !cards.size;
    for (const [key, item] of items) {
      if (cards.has(key)) continue;
      const card = set(build(item), { item });
      cards.set(key, card);
      nothing.remove();
      list.append(card.element);
      card.arm();
    }
    for (const [key, item] of items) cards.get(key).update(item);
    if (wasEmpty || !aimedAt(list, Infinity)) sort();
    sorter.disabled = isSorted();
    onChange?.([...cards.values()]);
    for (const [key, card] of open()) if (!items.has(key) && !card.isBusy) await gone(card);
    const isHeld = open().length > 0 && aimedAt(list, Infinity);
    sweep((card) => !isHeld && !card.isKept && performance.now() - card.settledAt >= LINGER_MS);
  }

  poll(refresh, everyMs, signal);
  return h("section.view.narrow", heading(title, about, h("div.actions", sorter, clear)), tools, list);
}
