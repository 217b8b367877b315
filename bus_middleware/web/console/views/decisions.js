// The totals, the filters, the live list, and the decision that is open.

import { get, poll } from "../api.js";
import { h, link, set, show } from "../dom.js";
import { count, duration, rate } from "../format.js";
import { empty, heading } from "../parts/common.js";
import { plot } from "../parts/plot.js";
import { href, route } from "../route.js";
import { AUDIT, explanation, isPending } from "./decision.js";
import { feed } from "./feed.js";

const OUTCOMES = ["allow", "block", "cancel", "ask", "handled"];
const TYPING_MS = 300;

function tiles({ history, ...total }) {
  const tile = (label, value, aside, series) =>
    h(
      "div.tile.panel",
      h("h2", label),
      h("p", h("strong", value), h("span", aside)),
      plot(`${label}, last 5 minutes`, series),
    );
  return [
    tile("Events", rate(total.rate), "a second", { note: history.rate }),
    tile("Median time", duration(total.p50), `p99 ${duration(total.p99)}`, { note: history.p50 }),
    tile("Refusals", count(total.refusals), "last minute", { bad: history.refusals }),
    tile("Failures", count(total.failures), "last minute", { fault: history.failures }),
  ];
}

function filterControls() {
  const choice = (name, label, values) =>
    set(
      h(
        "select",
        new Option(`Any ${name}`, ""),
        values.map((value) => new Option(value)),
      ),
      { name, ariaLabel: label },
    );
  const text = (name, label) =>
    set(h("input"), {
      name,
      type: "search",
      placeholder: label,
      ariaLabel: label,
      autocapitalize: "off",
      spellcheck: false,
    });
  return {
    tool: text("tool", "Tool"),
    agent: text("agent", "Agent"),
    session: text("session", "Session"),
    outcome: choice("outcome", "Outcome", OUTCOMES),
    hook: choice("hook", "Hook", []),
  };
}

export function decisions(signal) {
  const controls = filterControls();
  const [totals, list, toggle, reset] = [h("div.tiles"), h("div"), h("div"), link(href("decisions"), "Clear")];
  const form = set(
    h(
      "form.filters",
      Object.values(controls).map((control) => h("div", control)),
      reset,
    ),
    { role: "search" },
  );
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
    const read = async () => {
      const { records } = await get("log", { id, limit: 1 });
      const known = await catalog();
      const state = records.map(isPending).join();
      if (controller.signal.aborted || state === shown) return;
      shown = state;
      const back = href("decisions", filters);
      const missing = [
        empty("No such decision", "The log does not hold it. It may have aged out."),
        link(back, "Back to the list"),
      ];
      side.replaceChildren(h("div", records.length ? explanation(records[0], known, back) : missing));
      if (records.length && !isPending(records[0])) controller.abort();
    };
    poll(read, 1000, within(controller));
  }

  function follow() {
    const { params } = route();
    const wanted = filtersOf((name) => params[name]);
    if (JSON.stringify(wanted) !== JSON.stringify(filters)) {
      filters = wanted;
      for (const [name, control] of Object.entries(controls)) {
        if (control.value.trim() !== filters[name]) control.value = filters[name];
      }
      reset.hidden = !Object.values(filters).some(Boolean);
      listing?.abort();
      listing = new AbortController();
      list.replaceChildren(feed(filters, catalog, toggle, markOpen, within(listing)));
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
    } else if (event.key === "/") controls.tool.focus();
    else if (event.key === "p") toggle.firstChild.click();
    else if (event.key === "Escape" && openId) location.hash = href("decisions", filters);
    else if (event.key === "Escape") view.parentElement.focus({ preventScroll: true });
    else return;
    event.preventDefault();
  }

  form.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(
      () =>
        signal.aborted ||
        location.replace(
          href(
            "decisions",
            filtersOf((name) => controls[name].value.trim()),
          ),
        ),
      TYPING_MS,
    );
  };
  view.addEventListener("shortcut", shortcut);
  addEventListener("hashchange", follow, { signal });
  show(
    totals,
    tiles({ rate: 0, refusals: 0, failures: 0, history: { rate: [], p50: [], refusals: [], failures: [] } }),
  );
  poll(async () => show(totals, tiles((await get("stats")).total)), 2000, signal);
  follow();
  return view;
}
