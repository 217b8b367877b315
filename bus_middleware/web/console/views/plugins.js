import { get, poll, request } from "../api.js";
import { button, h, link, prose, set, show } from "../dom.js";
import { count, duration, plural, rate } from "../format.js";
import { empty, heading, problemNote, toneOf } from "../parts/common.js";
import { confirmThen } from "../parts/confirm.js";
import { plot } from "../parts/plot.js";
import { href } from "../route.js";

const MAX_HANDLERS = 500;
const COLUMNS = ["Calls/s", "p50", "p99", "Refusals", "Failures"];
const MODES = { warn: "only warns", log: "shadow mode" };

const ABSENCES = ["plugin-missing", "plugin-down", "plugin-disabled", "handler-failing"];

const keyOf = (hook, plugin, handler) => `${hook} ${plugin} ${handler}`;

const SWITCHES = {
  disable: {
    label: "Disable",
    style: ".danger",
    consequence: "None of its handlers will be asked, for any agent. The calls that it would refuse will be allowed.",
  },
  enable: {
    label: "Enable",
    style: ".primary",
    consequence:
      "Its handlers will be asked again. While it has no live replica, the calls that it guards are refused.",
  },
};

function switchButton({ name, state }, signal) {
  const action = state === "disabled" ? "enable" : "disable";
  const terms = SWITCHES[action];
  const send = () => request("POST", `plugins/${encodeURIComponent(name)}`, { action });
  const onclick = () => confirmThen({ ...terms, question: `${terms.label} ${name}?` }, send, signal);
  return button("", `${terms.label}…`, { onclick });
}

function summary(plugin, { observerLag, problemDetails }, signal) {
  const lag = observerLag?.[plugin.name];
  const problems = problemDetails.filter(({ kind, subject }) => subject === plugin.name && ABSENCES.includes(kind));
  const notes = [
    plural(plugin.replicas, "replica"),
    plural(plugin.handlers.length, "handler"),
    plugin.required && "required",
    lag && `${plural(lag, "event")} behind`,
    plugin.olderRevisions.length && plural(plugin.olderRevisions.length, "older revision"),
  ];
  return h(
    "article.plugin.panel",
    h("div.title", h("h2", plugin.name), h(`span.state.${toneOf(plugin.state)}`, plugin.state)),
    h("p", notes.filter(Boolean).join(" · ")),
    plugin.revision && h("p.muted", "Revision ", h("code", plugin.revision)),
    problems.map(({ text }) => h("p.bad", `${text}.`)),
    switchButton(plugin, signal),
  );
}

function handlerRow({ plugin, numbers = {}, ...handler }) {
  const { history, refusals = 0, failures = 0 } = numbers;
  const notes = [
    handler.tools?.join(", "),
    `${duration(handler.timeoutMs)} budget`,
    MODES[handler.onError] ?? `${handler.onFailure}s on failure`,
  ];
  const values = [
    rate(numbers.rate ?? 0),
    duration(numbers.p50),
    duration(numbers.p99),
    count(refusals),
    h(failures ? "strong.fault" : "span", count(failures)),
  ];
  const cells = values.map((value, column) => {
    const cell = h("td.number", value);
    cell.dataset.label = COLUMNS[column];
    return cell;
  });
  const state = plugin.state !== "live" && h(`span.badge.${toneOf(plugin.state)}`, plugin.state);
  const name = h(
    "th",
    h("span.muted", `${plugin.name}/`),
    handler.name,
    " ",
    state,
    h("small", notes.filter(Boolean).join(" · ")),
    handler.onError === "log" &&
      link(href("decisions", { rule: `${plugin.name}/${handler.name}` }), "What it would have refused"),
  );
  const latency =
    history?.p99.some(Boolean) && plot("p50 and p99", { faint: history.p99, note: history.p50 }, duration);
  return h("tr", set(name, { scope: "row" }), cells, h("td.latency", latency));
}

function hookTable([hook, handlers]) {
  const legend = h("th.latency", h("span.state.note", "p50"), h("span.state.faint", "p99"));
  const tiers = [...Map.groupBy(handlers, (handler) => handler.priority ?? 0)].sort(([a], [b]) => b - a);
  const tier = ([priority, members]) =>
    h(
      "tbody",
      h("tr.tier", set(h("th", `Tier ${priority}`), { colSpan: 7, scope: "rowgroup" })),
      members.map(handlerRow),
    );
  return h(
    "section.panel",
    h(
      "table.handlers",
      h(
        "thead",
        h(
          "tr",
          h("th", h("h2", hook)),
          COLUMNS.map((name) => h("th.number", name)),
          legend,
        ),
      ),
      tiers.map(tier),
    ),
  );
}

function roster(status, stats, signal) {
  const numbers = new Map(stats.handlers.map((row) => [keyOf(row.hook, row.plugin, row.handler), row]));
  const handlers = status.plugins.flatMap((plugin) =>
    plugin.handlers.map((handler) => ({
      ...handler,
      plugin,
      numbers: numbers.get(keyOf(handler.hook, plugin.name, handler.name)),
    })),
  );
  const hooks = [...Map.groupBy(handlers.slice(0, MAX_HANDLERS), (handler) => handler.hook)];
  const nothing = empty(
    "No plugins",
    "Nothing checks your agents yet. Write a starter policy and restart the bus, or start a plugin with `busmw worker FILE.py`.",
    "busmw init && busmw up",
  );
  return [
    status.problemDetails.map(problemNote),
    status.plugins.length
      ? h(
          "div.plugins",
          status.plugins.map((plugin) => summary(plugin, status, signal)),
        )
      : nothing,
    hooks.sort(([, a], [, b]) => b.length - a.length).map(hookTable),
    handlers.length > MAX_HANDLERS &&
      h("p.muted", prose(`${count(handlers.length - MAX_HANDLERS)} more handlers are in \`busmw plugins --json\`.`)),
  ];
}

export function plugins(signal) {
  const body = h("div.stack");
  poll(async () => show(body, roster(...(await Promise.all([get("status"), get("stats")])), signal)), 2000, signal);
  return h(
    "section.view",
    heading(
      "Plugins",
      "Who is asked, highest tier first. Rates are of the last 10 s, and the rest of the last minute.",
    ),
    body,
  );
}
