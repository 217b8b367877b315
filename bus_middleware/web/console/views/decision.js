// One record of the log: as a row of the list, and in full.

import { h, lines, link, set, verbatim } from "../dom.js";
import { date, duration, isToday, moment, short, spell, time } from "../format.js";
import { badge, facts, fields, isObject, part, toneOf } from "../parts/common.js";
import { diff } from "../parts/diff.js";
import { waterfall } from "../parts/waterfall.js";
import { href } from "../route.js";
import { ending } from "./approvals.js";
import { cause, shadowSteps, stoppingSteps, testCase } from "./refusal.js";

const REWRITABLE = ["params", "content", "payload", "message"];
const OMISSIONS = {
  masked: "Secrets are masked in",
  cut: "Too large to keep whole:",
  withheld: "Conversation is not logged:",
};

export const rewritten = ({ steps }) => steps.some((step) => step.status === "rewrite");

export function outcomeOf(record, hooks) {
  if (record.toolFailed) return "failed";
  return hooks[record.hook]?.kind === "observe" ? "seen" : record.outcome;
}

export const when = (at) => h("time", !isToday(at) && h("small", date(at), " "), time(at));

export const isPending = ({ outcome, approval }) => outcome === "ask" && !approval?.resolution;

export const AUDIT = "audit";
export const titleOf = ({ hook, event }) => (hook === AUDIT ? event.action : (event.toolName ?? hook));

export function gist({ hook, event }) {
  if (hook === AUDIT) {
    const { resolution, toolName, subject, by, text } = event;
    return short([resolution, toolName, subject, by && `by ${by}`, text].filter(Boolean).join(" · "));
  }
  const values = Object.values(isObject(event.params) ? event.params : event);
  return short(values.slice(0, 6).map(short).join(" · "));
}

export const flags = (record) => [
  shadowSteps(record).length > 0 && h("span.badge.note", "shadow"),
  record.approval?.resolution && badge(record.approval.resolution),
  rewritten(record) && badge("rewrite"),
  record.warnings.length > 0 && badge("warn"),
  record.steps.slice(-1).map((step) => toneOf(step.status) === "fault" && badge(step.status)),
];

export function row(record, hooks, address) {
  const why = record.reason ?? shadowSteps(record)[0]?.detail ?? (record.toolFailed && record.event.error);
  const anchor = link(
    address,
    when(record.at),
    badge(outcomeOf(record, hooks)),
    h("span.what", short(titleOf(record))),
    h("span.gist", flags(record), h("span.call", gist(record)), why && h("span.why", short(why))),
    h("span.agent", short(record.ctx.agentId)),
    h("span.number", record.steps.length > 0 && duration(record.ms)),
  );
  anchor.dataset.id = record.id;
  return h("li", anchor);
}

const folded = (title, object) => Object.keys(object).length > 0 && h("details", h("summary", title), fields(object));

export function rewrite({ event, result, masked, cut }) {
  const name = REWRITABLE.find((field) => field in result);
  if (name && name in event) {
    const changes = diff(name, event[name], result[name]);
    const loss =
      [masked && "masks secrets", cut && "cuts long values"].filter(Boolean).join(" and ") || "masks secrets";
    if (!changes)
      return h(
        "p.callout.note",
        `The change cannot be shown: it is in a part that is not kept, since the log ${loss}.`,
      );
    return [changes, (masked || cut) && h("p.muted", `The log ${loss}, so more may have changed than is shown.`)];
  }
  return h("p.muted", "The log does not hold the new value: the event was refused, or the value is conversation.");
}

/** What a tool returned, if the record is of that. */
export function output({ hook, event, toolFailed }, limit) {
  if (hook !== "after_tool_call") return null;
  const { result, error } = event;
  const block = (value) => h("pre.fields", verbatim(spell(value, 2), limit));
  const given = [error, result].filter((value) => value !== undefined && value !== null && value !== "");
  const shown = given.map((value) => (isObject(value) ? fields(value, limit) : block(value)));
  return part(toolFailed ? "Failed" : "Output", shown.length ? shown : h("p.muted", "Its host reported none."));
}

export const titleBar = (closeAddress, ...content) =>
  h("div.title", content, set(link(closeAddress, "×"), { className: "close", ariaLabel: "Close" }));

export function explanation(record, hooks, closeAddress) {
  const { event, ctx, approval } = record;
  const outcome = outcomeOf(record, hooks);
  const filter = (name, value) =>
    typeof value === "string" && value && link(href("decisions", { [name]: value }), short(value));
  const { params, ...others } = event;
  const told = [...stoppingSteps(record), ...shadowSteps(record)].map((step) => step.detail);
  const session = ctx.sessionKey ?? ctx.sessionId;
  for (const shown of ["toolName", ...(record.hook === "after_tool_call" ? ["result", "error"] : [])])
    delete others[shown];
  return [
    titleBar(closeAddress, badge(outcome), h("h2", titleOf(record)), h("time.muted", moment(record.at))),
    record.reason && h(`p.callout.${toneOf(outcome)}`, lines(record.reason)),
    record.warnings.map((warning) => h("p.callout.warn", lines(warning))),
    isPending(record) && h("p", link(href("approvals", { id: record.id }), "Answer it in Approvals")),
    cause(record),
    facts({
      Hook: filter("hook", record.hook),
      Agent: filter("agent", ctx.agentId),
      Session: typeof session === "string" && session && link(href("session", { key: session }), short(session)),
      Host: ctx.host,
      Approval: approval?.resolution && ending(approval),
    }),
    !["seen", "noted", "failed"].includes(outcome) &&
      part(
        `Decided in ${duration(record.ms)}`,
        record.steps.length ? waterfall(record, told) : h("p.muted", "No handler was asked."),
      ),
    rewritten(record) && part("Rewrite", rewrite(record)),
    isObject(params)
      ? [part("Parameters as sent", fields(params)), output(record), folded("Rest of the event", others)]
      : part(record.hook === AUDIT ? "What was done" : "Event as sent", fields(event)),
    Object.entries(OMISSIONS).map(([key, words]) => record[key] && h("p.muted", `${words} ${record[key].join(", ")}.`)),
    testCase(record),
    folded("Context", ctx),
    folded("Result", record.result),
    folded("Revisions", record.revisions),
    facts({ Event: h("code", record.id), Trace: record.traceId && h("code", record.traceId) }),
  ];
}
