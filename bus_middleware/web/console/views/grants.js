import { request } from "../api.js";
import { button, h, link } from "../dom.js";
import { count, moment } from "../format.js";
import { Card, cardList } from "../parts/cards.js";
import { empty, facts, fields } from "../parts/common.js";
import { href } from "../route.js";
import { hostOf, subjectOf } from "./approvals.js";

const revoked = (card) => card.settle("deny", "Revoked");

/** The service keeps only the size of parameters past 4 KiB. */
const isTooLarge = (params) => params.truncated === true && Object.keys(params).join() === "truncated,originalBytes";

const reach = (grant) => [
  "Lets ",
  grant.agentId ? ["the agent ", h("strong", grant.agentId)] : "any caller that names no agent",
  " on the host ",
  h("strong", hostOf(grant)),
  " make this exact call ",
  grant.workspace ? ["anywhere in ", h("strong", grant.workspace)] : "when it names no folder",
  ", in any session, any number of times, until it is revoked.",
];

function build(grant) {
  const body = [
    h("div.title", h("h2", grant.toolName), link(href("decisions", { id: grant.approval }), "The first call")),
    grant.lapsed
      ? h("p.muted", "This grant has lapsed and lets nothing through. Its call is asked about once more.")
      : h("p", reach(grant)),
    facts({
      "Asked by": grant.askers.join(", "),
      "Granted by": grant.by,
      Grant: h("code", grant.id),
    }),
    h("h3", "Only with these parameters"),
    isTooLarge(grant.params)
      ? h("p.muted", `They take ${count(grant.params.originalBytes)} bytes, too many to show here. See the first call.`)
      : fields(grant.params),
  ];
  const onclick = () => card.act(() => request("DELETE", `grants/${grant.id}`).then(() => revoked(card)));
  const card = new Card(
    grant.toolName,
    body,
    subjectOf(grant),
    h("span", `Granted ${moment(grant.createdAt)}`),
    button(".danger", "Revoke", { onclick }),
  );
  return card;
}

export const grants = (signal) =>
  cardList(
    {
      name: "grants",
      title: "Grants",
      about: "Calls that go ahead without asking again. A block still beats a grant.",
      nothing: empty(
        "No grants",
        "Answer an approval with “Allow always”, and that exact call is listed here until you revoke it.",
      ),
      everyMs: 2000,
      build,
      gone: revoked,
    },
    signal,
  );
