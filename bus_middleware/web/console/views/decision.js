// One record of the log: as a row of the list, and in full.

import { h, lines, link, set } from "../dom.js";
import { duration, moment, spell, timeOrDay } from "../format.js";
import { badge, facts, fields, isObject, toneOf } from "../parts/common.js";
import { diff } from "../parts/diff.js";
import { waterfall } from "../parts/waterfall.js";
import { href } from "../route.js";
import { ending } from "./approvals.js";

const REWRITABLE = ["params", "content", "payload", "message"];
const OMISSIONS = {
  masked: "Secrets are masked in",
  cut: "Too large to keep whole:",
  withheld: "Conversation is not logged:",
};

const short = (value) =>
  spell(value ?? "")
    .slice(0, 200)
    .replace(/[\n\t]+/g, " ");
const rewritten = ({ steps }) => steps.some((step) => step.status === "rewrite");
const outcomeOf = (record, hooks) => (hooks[record.hook]?.kind === "observe" ? "seen" : record.outcome);

export const isPending = ({ outcome, approval }) => outcome === "ask" && !approval?.resolution;

export const AUDIT = "audit";
const titleOf = ({ hook, event }) => (hook === AUDIT ? event.action : (event.toolName ?? hook));

function gist({ hook, event }) {
  if (hook === AUDIT) {
    const { resolution, toolName, subject, by, text } = event;
    return short([resolution, toolName, subject, by && `by ${by}`, text].filter(Boolean).join(" · "));
  }
  const values = Object.values(isObject(event.params) ? event.params : event);
  return short(values.slice(0, 6).map(short).join(" · "));
}

export function row(record, hooks, address) {
  const flags = [
    record.approval?.resolution && badge(record.approval.resolution),
    rewritten(record) && badge("rewrite"),
    record.warnings.length > 0 && badge("warn"),
    record.steps.slice(-1).map((step) => toneOf(step.status) === "fault" && badge(step.status)),
  ];
  const anchor = link(
    address,
    h("time", timeOrDay(record.at)),
    badge(outcomeOf(record, hooks)),
    h("span.what", short(titleOf(record))),
    h("span.gist", flags, h("span.call", gist(record)), record.reason && h("span.why", short(record.reason))),
    h("span.agent", short(record.ctx.agentId)),
    h("span.number", record.steps.length > 0 && duration(record.ms)),
  );
  anchor.dataset.id = record.id;
  return h("li", anchor);
}

const part = (title, content) => h("section", h("h3", title), content);
const folded = (title, object) => Object.keys(object).length > 0 && h("details", h("summary", title), fields(object));

function rewrite({ event, result }) {
  const name = REWRITABLE.find((field) => field in result);
  if (name && name in event) return diff(name, event[name], result[name]);
  return h("p.muted", "The log does not hold the new value: the event was refused, or the value is conversation.");
}

export function explanation(record, hooks, closeAddress) {
  const { event, ctx, approval } = record;
  const outcome = outcomeOf(record, hooks);
  const filter = (name, value) =>
    typeof value === "string" && value && link(href("decisions", { [name]: value }), short(value));
  const { params, ...others } = event;
  delete others.toolName;
  return [
    h(
      "div.title",
      badge(outcome),
      h("h2", titleOf(record)),
      h("time.muted", moment(record.at)),
      set(link(closeAddress, "×"), { className: "close", ariaLabel: "Close" }),
    ),
    record.reason && h(`p.callout.${toneOf(outcome)}`, lines(record.reason)),
    record.warnings.map((warning) => h("p.callout.warn", lines(warning))),
    isPending(record) && h("p", link(href("approvals"), "Answer it in Approvals")),
    facts({
      Hook: filter("hook", record.hook),
      Agent: filter("agent", ctx.agentId),
      Session: filter("session", ctx.sessionKey ?? ctx.sessionId),
      Host: ctx.host,
      Approval: approval?.resolution && ending(approval),
    }),
    !["seen", "noted"].includes(outcome) &&
      part(
        `Decided in ${duration(record.ms)}`,
        record.steps.length ? waterfall(record) : h("p.muted", "No handler was asked."),
      ),
    rewritten(record) && part("Rewrite", rewrite(record)),
    isObject(params)
      ? [part("Parameters as sent", fields(params)), folded("Rest of the event", others)]
      : part(record.hook === AUDIT ? "What was done" : "Event as sent", fields(event)),
    Object.entries(OMISSIONS).map(([key, words]) => record[key] && h("p.muted", `${words} ${record[key].join(", ")}.`)),
    folded("Context", ctx),
    folded("Result", record.result),
    folded("Revisions", record.revisions),
    facts({ Event: h("code", record.id), Trace: record.traceId && h("code", record.traceId) }),
  ];
}
