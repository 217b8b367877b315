// The totals, the filters, the live list, and the decision that is open.

import { get, poll } from "../api.js";
import { button, h, link, set, show } from "../dom.js";
import { count, duration, rate } from "../format.js";
import { empty, heading } from "../parts/common.js";
import { plot } from "../parts/plot.js";
import { href, route } from "../route.js";
import { AUDIT, explanation, isPending, titleBar } from "./decision.js";
import { feed } from "./feed.js";
import { filterControls, labelled, read, write } from "./filters.js";

const TYPING_MS = 300;

/** Most other hooks are decided in no time, so a median of them all would say nothing of what an agent waits for. */
function tiles({ total, hooks }) {
  const calls = hooks.find(({ hook }) => hook === "before_tool_call");
  const timed = calls ?? total;
  const tile = (label, value, aside, series, unit) =>
    h("div.tile.panel", h("h2", label), h("p", h("strong", value), h("span", aside)), plot(label, series, unit));
  const refusals = link(href("decisions", { outcome: "refused" }), "last minute");
  const median = calls ? "Median check of a tool call" : "Median decision";
  return [
    tile("Decisions", rate(total.rate), "a second", { note: total.history.rate }, (top) => `${rate(top)}/s`),
    tile(median, duration(timed.p50), `p99 ${duration(timed.p99)}`, { note: timed.history.p50 }, duration),
    tile("Refusals", count(total.refusals), refusals, { bad: total.history.refusals }, count),
    tile("Failures", count(total.failures), "last minute", { fault: total.history.failures }, count),
  ];
}

export function decisions(signal, memory) {
  const controls = filterControls();
  const [totals, list, toggle, reset] = [h("div.tiles"), h("div"), h("div"), link(href("decisions"), "Clear")];
  const asStory = link("", "Read as a story");
  const unfold = button(".unfold", "Filters", { ariaExpanded: "false" });
  unfold.onclick = () => (unfold.ariaExpanded = String(unfold.ariaExpanded !== "true"));
  const form = set(h("form.filters", Object.entries(controls).map(labelled).toSpliced(1, 0, unfold), asStory, reset), {
    role: "search",
  });
  const side = set(h("aside.decision"), { tabIndex: -1, hidden: true, ariaLabel: "Decision" });
  const view = h(
    "div.split",
    h("section.view", heading("Decisions", "Every event and its verdict, as it happens.", toggle), totals, form, list),
    side,
  );
  let hooks, filters, openId, listing, reading, typing;

  const filtersOf = (valueOf) => Object.fromEntries(Object.keys(controls).map((name) => [name, valueOf(name) ?? ""]));
  const anchors = () => [...list.querySelectorAll("a")];
  const markOpen = () =>
    anchors().forEach((anchor) => (anchor.ariaCurrent = anchor.dataset.id === openId ? "true" : null));
  const within = (controller) => AbortSignal.any([signal, controller.signal]);

  async function catalog() {
    hooks ??= (await get("hooks")).hooks;
    if (controls.hook.length === 1) {
      for (const name of [AUDIT, ...Object.keys(hooks)].sort())
        controls.hook.add(new Option(name, name, false, name === filters.hook));
    }
    return hooks;
  }

  /** Reads it until it can no longer change: a record may be stored late, and an approval resolved later still. */
  function open(id) {
    const controller = (reading = new AbortController());
    let shown;
    const back = href("decisions", filters);
    const without = (content) => side.replaceChildren(h("div", titleBar(back, h("h2", "Decision")), content));
    const load = async () => {
      const [{ records }, known] = await Promise.all([get("log", { id, limit: 1 }), catalog()]).catch((error) => {
        if (!controller.signal.aborted && shown === undefined)
          without(empty("Cannot read this decision", error.message));
        throw error;
      });
      const state = records.map(isPending).join();
      if (controller.signal.aborted || state === shown) return;
      shown = state;
      if (records.length) side.replaceChildren(h("div", explanation(records[0], known, back)));
      else without(empty("No such decision", "The log does not hold it. It may have aged out."));
      if (records.length && !isPending(records[0])) controller.abort();
    };
    without(h("p.muted", "Loading…"));
    poll(load, 1000, within(controller));
  }

  function follow() {
    const { params } = route();
    const wanted = filtersOf((name) => params[name]);
    if (JSON.stringify(wanted) !== JSON.stringify(filters)) {
      filters = wanted;
      for (const [name, control] of Object.entries(controls)) write(name, control, filters[name]);
      controls.rule.parentElement.hidden = !filters.rule && document.activeElement !== controls.rule;
      set(asStory, { hidden: !filters.session, href: href("session", { key: filters.session }) });
      if (Object.entries(filters).some(([name, value]) => value && name !== "text")) unfold.ariaExpanded = "true";
      reset.hidden = !Object.values(filters).some(Boolean);
      listing?.abort();
      listing = new AbortController();
      list.replaceChildren(feed(filters, catalog, toggle, markOpen, memory, within(listing)));
    }
    if (params.id === openId) return;
    const left = anchors().find((anchor) => anchor.dataset.id === openId);
    openId = params.id;
    reading?.abort();
    side.hidden = !openId;
    side.replaceChildren();
    markOpen();
    if (openId) open(openId);
    (openId ? side : left)?.focus({ preventScroll: true });
  }

  function shortcut({ detail: event }) {
    const inList = list.contains(document.activeElement);
    const step = { j: 1, k: -1, ArrowDown: inList && 1, ArrowUp: inList && -1 }[event.key];
    if (step) {
      const all = anchors();
      const next =
        all[all.findIndex((anchor) => (inList ? anchor === document.activeElement : anchor.ariaCurrent)) + step];
      next?.focus();
      if (openId) next?.click();
    } else if (event.key === "/") controls.text.focus();
    else if (event.key === "p") toggle.firstChild.click();
    else if (event.key === "Escape" && openId) location.hash = href("decisions", filters);
    else if (event.key === "Escape") view.parentElement.focus({ preventScroll: true });
    else return;
    event.preventDefault();
  }

  form.onsubmit = (event) => event.preventDefault();
  form.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(
      () =>
        signal.aborted ||
        location.replace(
          href(
            "decisions",
            filtersOf((name) => read(name, controls[name])),
          ),
        ),
      TYPING_MS,
    );
  };
  view.addEventListener("shortcut", shortcut);
  addEventListener("hashchange", follow, { signal });
  show(totals, tiles({ total: { history: { rate: [], p50: [], refusals: [], failures: [] } }, hooks: [] }));
  poll(async () => show(totals, tiles(await get("stats"))), 2000, signal);
  follow();
  return view;
}
