// The live list of decisions. It shows the newest page and skips the rest, so its cost does not grow with the rate.

import { get, isBadRequest, poll } from "../api.js";
import { button, h, set, show } from "../dom.js";
import { empty } from "../parts/common.js";
import { aimedAt } from "../parts/pointing.js";
import { href } from "../route.js";
import { isPending, row } from "./decision.js";
import { queryFor } from "./filters.js";

const PAGE = 100;
const TOUCH_MS = 5000;
const FIRST_CALL = `echo '{"hook": "before_tool_call", "event": {"toolName": "exec", "params": {"command": "ls"}}}' | busmw check`;

/**
 * `catalog()` resolves to the hooks by name. `toggle` is filled with the control that pauses the list.
 * A list that is left while paused, as it is once older pages are read, is kept in `memory`.
 */
export function feed(filters, catalog, toggle, onRows, memory, signal) {
  const query = queryFor(filters);
  const rows = set(h("ol.rows"), { ariaLabel: "Decisions, newest first" });
  const news = set(h("p.news", "There are newer decisions. The list holds still while you use it."), { hidden: true });
  const notice = h("div");
  const olderButton = button(".older", "Look further back", {
    hidden: true,
    onclick: () => readOlder().catch((error) => show(notice, h("p.callout.bad", error.message))),
  });
  const element = h(
    "div.feed.panel",
    h(
      "div.columns",
      ["Time", "Outcome", "Tool or hook", "Detail", "Agent", "Took"].map((name) => h("span", name)),
    ),
    news,
    rows,
    notice,
    olderButton,
  );
  const pause = button(".pause", "", { onclick: () => setPaused(!paused) });
  let page, older;
  let paused = false;

  const held = () =>
    rows.childElementCount > 0 && (aimedAt(element, TOUCH_MS) || element.getBoundingClientRect().top < 0);
  const rowsOf = (records, hooks) =>
    records.toReversed().map((record) => row(record, hooks, href("decisions", { ...filters, id: record.id })));

  function setPaused(value) {
    paused = value;
    news.hidden ||= paused;
    pause.title = paused ? "Resume" : "Pause. The list also holds still while you point at it or scroll.";
    pause.ariaPressed = String(paused);
    show(
      pause,
      paused ? h("span.state.warn", "Paused") : held() ? h("span.state.plain", "Held") : h("span.state.good", "Live"),
    );
  }

  function nothing() {
    if (older) return empty("No match so far", "The search has not reached the start of the log.");
    if (Object.values(filters).some(Boolean))
      return empty(
        "No decision matches",
        "Apart from the search, filters match whole values. New matches appear here as they happen.",
      );
    return empty("No decisions yet", "Connect an agent with `busmw install HOST`, or send a first call:", FIRST_CALL);
  }

  function finish(last) {
    older = last.older;
    olderButton.hidden = !older;
    const damaged = "Part of the log is damaged, so records may be missing here. Run busmw log --verify.";
    show(notice, [last.damage && h("p.callout.bad", damaged), !rows.childElementCount && nothing()]);
    onRows();
  }

  async function readOlder() {
    setPaused(true);
    const before = older;
    const [next, hooks] = await Promise.all([get("log", { ...query, limit: PAGE, before }), catalog()]);
    if (before !== older) return;
    const unlisted = next.records.filter(({ id }) => !page.records.some((record) => record.id === id));
    rows.append(...rowsOf(unlisted, hooks));
    finish(next);
  }

  /** A search by text may stop short of an old record, which the index finds at once by its id. */
  async function readNewest() {
    const newest = await get("log", { ...query, limit: PAGE });
    if (newest.records.length || !newest.older || !query.text) return newest;
    return { ...newest, records: (await get("log", { ...query, id: query.text, limit: 1 })).records };
  }

  /** Asking only for news spares the service a search of the whole log each time, when a filter seldom matches. */
  async function hasNews() {
    const latest = await get("log", { ...query, limit: 1, newerThan: page.cursor });
    if (latest.records.length || latest.older) return true;
    page.cursor = latest.cursor;
    return false;
  }

  async function refresh() {
    setPaused(paused);
    if (paused) return;
    const behind = !page || (await hasNews());
    news.hidden = paused || !(behind && held());
    if (held() || !(behind || page.records.some(isPending))) return;
    const [newest, hooks] = await Promise.all([readNewest(), catalog()]);
    if (paused || held()) return;
    page = newest;
    show(rows, rowsOf(page.records, hooks));
    finish(page);
  }

  toggle.replaceChildren(pause);
  const key = JSON.stringify(filters);
  if (memory.list?.key === key) {
    ({ page, older } = memory.list);
    rows.append(...memory.list.rows);
    olderButton.hidden = !older;
    notice.append(...memory.list.notices);
    paused = true;
  }
  signal.addEventListener("abort", () => {
    memory.list = paused && page && { key, page, older, rows: [...rows.children], notices: [...notice.children] };
  });
  const turnedDown = (error) => {
    if (!isBadRequest(error)) throw error;
    show(notice, empty("These filters cannot be used", error.message));
  };
  poll(() => refresh().catch(turnedDown), 700, signal);
  return element;
}
