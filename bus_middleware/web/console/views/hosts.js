import { get, now, poll } from "../api.js";
import { h, show } from "../dom.js";
import { ago } from "../format.js";
import { empty, heading, problemNote } from "../parts/common.js";

const ACTIVE_MS = 5 * 60_000;
const HOST_PROBLEMS = ["host-silent", "host-settings", "unguarded-tool", "refused-tool-ran"];

function host({ name, lastSeen, hooks = {} }, problems) {
  const tone = problems.length ? "warn" : now() - lastSeen < ACTIVE_MS ? "good" : "plain";
  const fired = Object.keys(hooks)
    .sort()
    .map((hook) => h("div", h("dt", hook), h("dd", ago(hooks[hook]))));
  return h(
    "article.host.panel",
    h("div.title", h("h2", name), h(`span.state.${tone}`, lastSeen ? `Seen ${ago(lastSeen)}` : "Never seen")),
    problems.map(problemNote),
    fired.length > 0 && h("dl", fired),
  );
}

/** A host that was installed and has sent nothing is known only by its problem. */
function cards({ hosts, problemDetails }) {
  const ours = problemDetails.filter(({ kind }) => HOST_PROBLEMS.includes(kind));
  const problems = Map.groupBy(ours, ({ subject }) => subject || "Installed hosts");
  const seen = new Map(hosts.map((each) => [each.name, each]));
  const names = new Set([...[...problems.keys()].sort(), ...[...seen.keys()].sort()]);
  return [...names].map((name) => host(seen.get(name) ?? { name }, problems.get(name) ?? []));
}

export function hosts(signal) {
  const body = h("div.hosts");
  const refresh = async () => {
    const status = await get("status");
    if (!status.hosts) throw new Error("The service cannot read its store. See `busmw status`.");
    const nothing = empty(
      "No host has sent an event",
      "Connect an agent, then check the connection:",
      "busmw install claude-code\nbusmw doctor",
    );
    const all = cards(status);
    show(body, all.length ? all : nothing);
  };
  poll(refresh, 2000, signal);
  return h(
    "section.view",
    heading("Hosts", "The programs that should send events, and when each hook last fired."),
    body,
  );
}
