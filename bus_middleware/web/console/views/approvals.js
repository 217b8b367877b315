import { get, isBadRequest, now, request } from "../api.js";
import { button, h, lines, link, set, show } from "../dom.js";
import { short, span } from "../format.js";
import { Card, cardList } from "../parts/cards.js";
import { badge, empty, facts, fields } from "../parts/common.js";
import { href, route } from "../route.js";

const ANSWERS = [
  { decision: "deny", label: "Deny", style: ".danger" },
  {
    decision: "allow-always",
    label: "Allow always",
    style: "",
    title: "Also allow this exact call by this agent in this workspace from now on, and those like it that are waiting",
  },
  { decision: "allow-once", label: "Allow once", style: ".primary" },
];
const ENDINGS = {
  "allow-once": "Allowed once",
  "allow-always": "Allowed always",
  deny: "Denied",
  timeout: "Timed out",
  cancelled: "Cancelled by its host",
};
const SEVERITIES = ["critical", "warning", "info"];
const EXAMPLE = `validators:
  deploys:
    use: approval
    tools: [deploy]`;

export function ending({ resolution, by, allowed, endedSince, overruled, grant }) {
  if (grant) return `Allowed by a grant${by ? ` from ${by}` : ""}`;
  if (endedSince) return `Cancelled, since ${endedSince}`;
  if (overruled) return "Cancelled by a change of policy";
  const lenient = resolution === "timeout" && allowed ? ", so allowed" : "";
  return `${ENDINGS[resolution]}${lenient}${by ? ` by ${by}` : ""}`;
}

export const hostOf = ({ host, verifiedHost }) =>
  verifiedHost ? `${verifiedHost} (by its token)` : (host ?? "unnamed");

/** Which call a card's buttons are about. */
export const subjectOf = (call) => [
  h("code", short(call.toolName)),
  h("span", call.agentId ? `by ${short(call.agentId)}` : `on ${short(hostOf(call))}`),
];

function build(approval) {
  const countdown = h("span.countdown");
  const unread = h("span.unread", "Show all of the call to allow it.");
  const agreement = h("span");
  const waitsFor = approval.waitsFor && h("span", `You cannot answer this here: ${approval.waitsFor}.`);
  const body = [
    h("div.title", h("h2", approval.title), badge(approval.severity)),
    approval.description && h("p.description", lines(approval.description)),
    facts({
      Tool: h("code", approval.toolName),
      Host: hostOf(approval),
      Agent: approval.agentId,
      Session: approval.sessionKey,
      Folder: approval.cwd,
      "Asked by": approval.askers.join(", "),
      Needs: approval.approvers?.map((groups) => groups.join(" or ")).join(", and "),
    }),
    h("h3", "Parameters"),
    fields(approval.params),
  ];
  const answer = (decision, label) =>
    card.act(async () => {
      const answered = await request("POST", `approvals/${approval.id}/resolve`, { decision }).catch((error) => {
        card.unsent = { decision, label, wasTurnedDown: isBadRequest(error) };
        throw error;
      });
      if (answered.resolution) card.settle(answered.resolution, ending(answered));
      else card.update(await find(approval.id));
    });
  const buttons = ANSWERS.filter(({ decision }) => approval.allowedDecisions.includes(decision)).map(
    ({ decision, label, style, title = "" }) =>
      button(style, label, { title, value: decision, onclick: () => answer(decision, label) }),
  );
  const card = new Card(approval.title, body, subjectOf(approval), [countdown, waitsFor, agreement, unread], buttons);

  card.update = ({ agreed, stillNeeds }) => {
    const names = agreed?.map(({ by }) => by).join(" and ");
    show(agreement, names && stillNeeds && `Agreed by ${names}. It still needs ${stillNeeds}.`);
  };

  function requireReading() {
    unread.hidden = !card.element.querySelector(".more");
    for (const each of buttons) each.disabled = !unread.hidden && each.value !== "deny";
  }
  function tick() {
    const then = approval.timeoutBehavior === "allow" ? "Allowed" : "Denied";
    const since = approval.hostDeadline ? ", since its host waits no longer" : "";
    if (approval.inHostPrompt) return;
    show(countdown, `${then} in ${span(approval.expiresAt - now())} if nobody answers${since}`);
  }
  requireReading();
  tick();
  card.element.addEventListener("click", ({ target }) => {
    if (!target.matches(".more")) return;
    requireReading();
    card.arm();
  });
  set(countdown, { tick });
  return card;
}

const find = async (id) => (await get("approvals", { id })).approvals[0];

async function gone(card) {
  const approval = await find(card.item.id).catch((error) => {
    if (!isBadRequest(error)) throw error;
  });
  if (!approval) return card.settle("gone", "No longer pending");
  if (!approval.resolution) return;
  // An answer whose reply was lost may have counted all the same.
  const { unsent } = card;
  card.isKept = Boolean(unsent && (unsent.wasTurnedDown || unsent.decision !== approval.resolution));
  if (card.isKept) card.settle("warn", `Your “${unsent.label}” did not count. ${ending(approval)}`);
  else card.settle(approval.resolution, ending(approval));
}

const textsIn = (value) =>
  value && typeof value === "object" ? Object.entries(value).flat().flatMap(textsIn) : [String(value ?? "")];

function matches({ id, title, severity, toolName, host, verifiedHost, agentId, sessionKey, askers, params }, text) {
  const searched = [id, title, severity, toolName, host, verifiedHost, agentId, sessionKey, ...askers];
  return [...searched, ...textsIn(params)].join("\n").toLowerCase().includes(text.toLowerCase());
}

/** Narrows the cards to the address's `text`, or to the one call that a notice's link names by `id`. */
function filter(signal) {
  const input = set(h("input"), { type: "search", ariaLabel: "Filter", placeholder: "Tool, agent, host or text" });
  const [hidden, linked] = [h("p.muted"), set(h("div.linked"), { role: "note" })];
  let cards = [];

  function apply(latest = cards) {
    cards = latest;
    const { id, text = "" } = route().params;
    for (const card of cards) {
      const hide = id ? card.item.id !== id : Boolean(text) && !matches(card.item, text);
      if (card.element.hidden !== hide) card.arm();
      card.element.hidden = hide;
    }
    const others = cards.filter((card) => card.element.hidden && card.settledAt === null).length;
    show(hidden, others > 0 && link(href("approvals"), `Show ${others} more`));
  }

  async function follow() {
    const { id, text = "" } = route().params;
    if (input.value.trim() !== text) input.value = text;
    apply();
    show(linked);
    if (id) await explain(id);
  }

  async function explain(id) {
    const words = await find(id).then(
      (approval) => approval.resolution && `“${short(approval.title)}” no longer waits. ${ending(approval)}.`,
      (error) => `The linked call cannot be shown: ${error.message.replaceAll("`", "")}`,
    );
    if (id === route().params.id) show(linked, words && h("p.callout.plain", words));
  }

  function onChange(latest) {
    const { id } = route().params;
    const hasLinked = (some) => some.some((card) => card.item.id === id);
    if (id && !hasLinked(latest) && hasLinked(cards)) explain(id);
    apply(latest);
  }

  input.oninput = () => location.replace(href("approvals", { text: input.value.trim() }));
  addEventListener("hashchange", follow, { signal });
  follow();
  return { tools: [set(h("div.card-filter", input, hidden), { role: "search" }), linked], onChange };
}

export function approvals(signal) {
  const view = cardList(
    {
      name: "approvals",
      title: "Approvals",
      about: "Calls that wait for a person, the most severe first.",
      nothing: empty(
        "Nothing is waiting",
        "A call appears here when a validator asks for a person. To be asked about a tool, add this to `busmw.yaml`:",
        EXAMPLE,
      ),
      everyMs: 700,
      build,
      gone,
      rank: ({ severity }) => SEVERITIES.indexOf(severity),
      ...filter(signal),
    },
    signal,
  );
  const ticking = setInterval(() => view.querySelectorAll(".countdown").forEach((each) => each.tick()), 1000);
  signal.addEventListener("abort", () => clearInterval(ticking));
  return view;
}
