import { get, now, poll } from "../api.js";
import { h, prose, show } from "../dom.js";
import { ago } from "../format.js";
import { empty, heading } from "../parts/common.js";

const ACTIVE_MS = 5 * 60_000;

function host({ name, lastSeen, hooks, unguarded }) {
  const tone = now() - lastSeen < ACTIVE_MS ? "good" : "plain";
  const fired = Object.keys(hooks)
    .sort()
    .map((hook) => h("div", h("dt", hook), h("dd", ago(hooks[hook]))));
  return h(
    "article.host.panel",
    h("div.title", h("h2", name), h(`span.state.${tone}`, `Seen ${ago(lastSeen)}`)),
    unguarded.length > 0 &&
      h(
        "p.callout.warn",
        "Ran unchecked in the last hour: ",
        h("strong", unguarded.join(", ")),
        prose(". Run `busmw doctor` there."),
      ),
    h("dl", fired),
  );
}

export function hosts(signal) {
  const body = h("div.hosts");
  const refresh = async () => {
    const { hosts } = await get("status");
    if (!hosts) throw new Error("The service cannot read its store. See `busmw status`.");
    const nothing = empty(
      "No host has sent an event",
      "Connect an agent, then check the connection:",
      "busmw install claude-code\nbusmw doctor",
    );
    show(body, hosts.length ? hosts.toSorted((a, b) => a.name.localeCompare(b.name)).map(host) : nothing);
  };
  poll(refresh, 2000, signal);
  return h("section.view", heading("Hosts", "The programs that send events, and when each hook last fired."), body);
}
