import { get, now, request } from "../api.js";
import { button, h, lines, set, show } from "../dom.js";
import { span } from "../format.js";
import { Card, cardList } from "../parts/cards.js";
import { badge, empty, facts, fields } from "../parts/common.js";

const ANSWERS = [
  { decision: "deny", label: "Deny", style: ".danger" },
  {
    decision: "allow-always",
    label: "Allow always",
    style: "",
    title: "Also allow this exact call by this agent from now on",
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
const EXAMPLE = `validators:
  deploys:
    use: approval
    tools: [deploy]`;

export function ending({ resolution, by, allowed, endedSince, overruled }) {
  if (endedSince) return `Cancelled, since ${endedSince}`;
  if (overruled) return "Cancelled by a change of policy";
  const lenient = resolution === "timeout" && allowed ? ", so allowed" : "";
  return `${ENDINGS[resolution]}${lenient}${by ? ` by ${by}` : ""}`;
}

function build(approval) {
  const countdown = h("span.countdown");
  const unread = h("span.unread", "Show all of the call to allow it.");
  const waitsFor = approval.waitsFor && h("span", `You cannot answer this here: ${approval.waitsFor}.`);
  const body = [
    h("div.title", h("h2", approval.title), badge(approval.severity)),
    approval.description && h("p.description", lines(approval.description)),
    facts({
      Tool: h("code", approval.toolName),
      Host: approval.verifiedHost,
      Agent: approval.agentId,
      Session: approval.sessionKey,
      Folder: approval.cwd,
      "Asked by": approval.askers.join(", "),
      Needs: approval.approvers?.map((groups) => groups.join(" or ")).join(", and "),
    }),
    h("h3", "Parameters"),
    fields(approval.params),
  ];
  const answer = (decision) =>
    card.act(async () => {
      const answered = await request("POST", `approvals/${approval.id}/resolve`, { decision });
      if (answered.resolution) card.settle(answered.resolution, ending(answered));
      else card.settle("ask", `You have agreed. It still needs ${answered.waitsFor}`);
    });
  const buttons = ANSWERS.filter(({ decision }) => approval.allowedDecisions.includes(decision)).map(
    ({ decision, label, style, title = "" }) =>
      button(style, label, { title, value: decision, onclick: () => answer(decision) }),
  );
  const card = new Card(approval.title, body, [countdown, waitsFor, unread], buttons);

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

async function gone(card) {
  try {
    const [approval] = (await get("approvals", { id: card.id })).approvals;
    if (approval.resolution) card.settle(approval.resolution, ending(approval));
  } catch (error) {
    if (error.status !== 409) throw error;
    card.settle("gone", "No longer pending");
  }
}

export function approvals(signal) {
  const view = cardList(
    {
      name: "approvals",
      title: "Approvals",
      about: "Calls that wait for a person, oldest first.",
      nothing: empty(
        "Nothing is waiting",
        "A call appears here when a validator asks for a person. To be asked about a tool, add this to `busmw.yaml`:",
        EXAMPLE,
      ),
      everyMs: 700,
      build,
      gone,
    },
    signal,
  );
  const ticking = setInterval(() => view.querySelectorAll(".countdown").forEach((each) => each.tick()), 1000);
  signal.addEventListener("abort", () => clearInterval(ticking));
  return view;
}
