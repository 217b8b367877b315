// One session, oldest first: each tool call with what became of it.

import { get, isBadRequest, poll } from "../api.js";
import { button, h, lines, link, set, show } from "../dom.js";
import { short } from "../format.js";
import { badge, empty, fields, heading, isObject, toneOf } from "../parts/common.js";
import { href, route } from "../route.js";
import { ending } from "./approvals.js";
import { AUDIT, flags, gist, isPending, outcomeOf, output, rewrite, rewritten, titleOf, when } from "./decision.js";

const PAGE = 300;
const SHOWN_CHARACTERS = 2000;

/** A call that waits may have been allowed in its host's own prompt, unless it names approvers. */
const mayHaveRun = ({ outcome, approval, result }) =>
  outcome === "allow" || (outcome === "ask" && (approval?.allowed ?? !result.requireApproval?.approvers));
const spelled = (params) =>
  JSON.stringify(params ?? {}, (_, value) => (isObject(value) ? Object.entries(value).sort() : value));
const hasItsParams = (result, call) =>
  spelled(call.result.params ?? call.event.params) === spelled(result.event.params);
const isQuiet = (record) => record.outcome === "allow" && !rewritten(record) && !record.warnings.length;
const callId = ({ event }) => event.toolCallId;

/** Without an id, a result belongs to the oldest call that could have given it. */
function answers(result, { record: call, result: earlier }) {
  const isAlike = call.event.toolName === result.event.toolName && hasItsParams(result, call);
  return isAlike && !earlier && !callId(call) && mayHaveRun(call);
}

/** Output that is screened as it comes has no id. It is put with a call only if no other could have printed it. */
function printer({ event }, calls) {
  const ofTheTool = calls.filter(({ record }) => record.event.toolName === event.toolName && mayHaveRun(record));
  const running = ofTheTool.find((call) => !call.result);
  return running === ofTheTool.at(-1) && running;
}

/** Each has its `record` and, for a call, its `result` and the `screenings` that changed or withheld its output. */
function entriesOf(records) {
  const [entries, calls] = [[], []];
  for (const record of records) {
    const { hook } = record;
    const named = callId(record) && calls.findLast((call) => callId(call.record) === callId(record));
    const call = hook === "after_tool_call" && (callId(record) ? named : calls.find((each) => answers(record, each)));
    if (hook === "tool_result_persist" && isQuiet(record)) continue;
    if (hook === AUDIT && calls.some((each) => each.record.id === record.event.subject)) continue;
    const screened = hook === "tool_result_persist" && (callId(record) ? named : printer(record, calls));
    if (screened) screened.screenings.push(record);
    else if (call && !call.result) call.result = record;
    else entries.push({ record, screenings: [] });
    if (hook === "before_tool_call") calls.push(entries.at(-1));
  }
  return entries;
}

const saysMore = (record, last) =>
  record.outcome !== last.outcome || record.reason !== last.reason || record.warnings.length > 0 || !rewritten(last);

function screening(record) {
  if (record.outcome !== "allow")
    return h("p.callout.bad", "The output was kept from the model. ", lines(record.reason ?? ""));
  const warnings = record.warnings.map((warning) => h("p.callout.warn", lines(warning)));
  return [rewritten(record) && h("p.callout.note", "The output was rewritten before the model saw it."), warnings];
}

function entry({ record, result, screenings }, hooks) {
  const { hook, event, approval } = record;
  const outcome = outcomeOf(record, hooks);
  const isCall = hook === "before_tool_call";
  const isOfATool = isCall || hook === "after_tool_call";
  const title = h(
    "div.title",
    badge(outcome),
    h(
      "h2",
      link(
        href("decisions", { id: record.id }),
        hook === "tool_result_persist" && "Output of ",
        short(titleOf(record)),
      ),
    ),
    flags(record),
    result?.toolFailed && badge("failed"),
    when(record.at),
  );
  const body = [
    isOfATool && isObject(event.params) && fields(event.params, SHOWN_CHARACTERS),
    hook === "tool_result_persist"
      ? screening(record)
      : [
          !isOfATool && gist(record) && h("p.muted", gist(record)),
          record.reason && h(`p.callout.${toneOf(outcome)}`, lines(record.reason)),
          record.warnings.map((warning) => h("p.callout.warn", lines(warning))),
          rewritten(record) && rewrite(record),
        ],
    approval?.resolution && h("p", ending(approval)),
    isPending(record) && h("p", link(href("approvals", { id: record.id }), "Answer it in Approvals")),
    result &&
      !result.toolFailed &&
      !mayHaveRun(record) &&
      h("p.callout.bad", "Its host reported a result, although the call was not allowed."),
    isObject(result?.event.params) &&
      !result.cut &&
      !hasItsParams(result, record) && [
        h("p.callout.warn", "Its host reported the result with other parameters:"),
        fields(result.event.params, SHOWN_CHARACTERS),
      ],
    output(result ?? record, SHOWN_CHARACTERS),
    isCall && !result && mayHaveRun(record) && !isPending(record) && h("p.muted", "No result has been reported."),
    screenings.filter((each, place) => !place || saysMore(each, screenings[place - 1])).map(screening),
  ];
  return h("li.panel", title, body);
}

function storyOf(session, signal) {
  const [list, notice] = [set(h("ol.story"), { ariaLabel: "Calls, oldest first" }), h("div")];
  const fail = (error) => show(notice, h("p.callout.bad", error.message));
  const earlier = button(".older", "Look further back", { hidden: true, onclick: () => readEarlier().catch(fail) });
  const records = new Map();
  // An entry is built anew only when its records change, so that a value that was unfolded stays so.
  const built = new WeakMap();
  let hooks, cursor, older, isDamaged;

  function element(each) {
    const state = [each.result?.id, each.screenings.length].join();
    if (built.get(each.record)?.state !== state) built.set(each.record, { state, element: entry(each, hooks) });
    return built.get(each.record).element;
  }

  function add(page) {
    for (const record of page.records) records.set(record.id, record);
    const inOrder = (a, b) => a.at - b.at || a.id.length - b.id.length || (a.id < b.id ? -1 : 1);
    const elements = entriesOf([...records.values()].sort(inOrder)).map(element);
    const wanted = new Set(elements);
    for (const stale of [...list.children]) if (!wanted.has(stale)) stale.remove();
    elements.forEach(
      (each, place) => list.children[place] === each || list.insertBefore(each, list.children[place] ?? null),
    );
    earlier.hidden = !older;
    isDamaged ||= page.damage;
    show(
      notice,
      isDamaged &&
        h("p.callout.bad", "Part of the log is damaged, so calls may be missing here. Run busmw log --verify."),
      !records.size && !older && empty("No such session", "The log holds none of its events. They may have aged out."),
    );
  }

  async function readEarlier() {
    const page = await get("log", { session, limit: PAGE, before: older });
    older = page.older;
    add(page);
  }

  async function refresh() {
    hooks ??= (await get("hooks")).hooks;
    const page = await get("log", { session, limit: PAGE, after: cursor?.toString() });
    if (cursor === undefined) older = page.older;
    cursor = page.cursor;
    add(page);
    for (const { id } of [...records.values()].filter(isPending)) {
      const latest = await get("log", { id, limit: 1 });
      if (!latest.records.some(isPending)) add(latest);
    }
  }

  poll(() => refresh().catch((error) => (isBadRequest(error) ? fail(error) : Promise.reject(error))), 1000, signal);
  const everyEvent = link(href("decisions", { session }), "Every event");
  return [
    heading("Session", "Each call with its result, oldest first.", everyEvent),
    h("p.key", h("code", session)),
    notice,
    earlier,
    list,
  ];
}

export function story(signal) {
  const view = h("section.view.narrow");
  let reading;
  function follow() {
    reading?.abort();
    reading = new AbortController();
    const { key } = route().params;
    const nothing = empty("No session is named", "Open a decision, and follow the link to its session.");
    view.replaceChildren(...(key ? storyOf(key, AbortSignal.any([signal, reading.signal])) : [nothing]));
  }
  addEventListener("hashchange", follow, { signal });
  follow();
  return view;
}
