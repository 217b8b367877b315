import { request } from "../api.js";
import { button, h, link } from "../dom.js";
import { moment } from "../format.js";
import { Card, cardList } from "../parts/cards.js";
import { empty, facts, fields } from "../parts/common.js";
import { href } from "../route.js";

const revoked = (card) => card.settle("deny", "Revoked");

function build(grant) {
  const body = [
    h("div.title", h("h2", grant.toolName), link(href("decisions", { id: grant.approval }), "The first call")),
    grant.lapsed && h("p.muted", "This grant has lapsed and lets nothing through. Its call is asked about once more."),
    facts({
      Host: grant.host,
      Agent: grant.agentId,
      Workspace: grant.workspace,
      "Asked by": grant.askers.join(", "),
      "Granted by": grant.by,
      Grant: h("code", grant.id),
    }),
    h("h3", "Only with these parameters"),
    fields(grant.params),
    grant.params.truncated && h("p.muted", "Parameters past 4 KiB are not kept with a grant. The first call has them."),
  ];
  const onclick = () => card.act(() => request("DELETE", `grants/${grant.id}`).then(() => revoked(card)));
  const card = new Card(
    grant.toolName,
    body,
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
