// Signing in, the header, and switching views.

import { connection, get, ping, poll, token } from "./api.js";
import { h, prose, show } from "./dom.js";
import { count, plural } from "./format.js";
import { href, route } from "./route.js";
import { approvals } from "./views/approvals.js";
import { decisions } from "./views/decisions.js";
import { grants } from "./views/grants.js";
import { hosts } from "./views/hosts.js";
import { plugins } from "./views/plugins.js";
import { story } from "./views/story.js";

/** Each takes a signal that aborts when it is left and an object that lasts until signing out, and returns its element. */
const VIEWS = new Map(Object.entries({ decisions, approvals, grants, plugins, hosts, session: story }));
/** Problems by which every call may go unchecked, or be refused. */
const GRAVE = ["plugin-missing", "plugin-down", "plugin-disabled", "nothing-checks", "writes-lost"];
const WRONG_TOKEN = "That is not the operator's token or an approver's, or it has been replaced.";

const $ = (selector) => document.querySelector(selector);
const tabs = [...document.querySelectorAll("nav a")];
let session, current, status, outage;
/** The last that was asked for. Signing in leads there. */
let address = "#/decisions";

/** Such a token opens the approvals of its groups, and nothing else. */
const isApprover = () => token.get().startsWith("busmw_approver_");

function health() {
  const problems = status?.problemDetails ?? [];
  const tone = problems.some(({ kind }) => GRAVE.includes(kind)) ? "bad" : "warn";
  if (outage?.offline) return h("span.state.bad", "Offline");
  if (problems.length) return h(`span.state.${tone}`, plural(problems.length, "problem"));
  return outage ? h("span.state.warn", "Not up to date") : status && h("span.state.good", "Healthy");
}

function showHealth() {
  const pending = status?.pendingApprovals ? count(status.pendingApprovals) : "";
  show($("#health"), health());
  show($("#outage"), outage && [h("strong", "Not up to date. Trying again…"), prose(outage.message)]);
  show($("#pending"), pending);
  document.title = pending ? `(${pending}) bus-middleware` : "bus-middleware";
}

function startSession() {
  const { signal } = (session = Object.assign(new AbortController(), { memories: {} }));
  const refresh = async () => {
    const latest = await get("status");
    if (!signal.aborted) status = latest;
  };
  poll(ping, 1000, signal);
  if (!isApprover()) poll(refresh, 1000, signal, { whileHidden: true });
}

function signOut(why = "") {
  token.forget();
  session?.abort();
  current?.abort();
  session = current = status = undefined;
  show($("main"));
  for (const tab of tabs) tab.hash = tab.hash.split("?")[0];
  showHealth();
  $("#shell").hidden = true;
  $("#sign-in").hidden = false;
  $("#refusal").textContent = why;
  $("#token").focus();
}

function navigate() {
  const given = location.hash.match(/^#token=(\w+)/)?.[1];
  if (given) {
    signOut();
    token.set(given);
    history.replaceState(null, "", address);
  }
  address = location.hash || address;
  if (!JSON.rawJSON) return signOut("This browser would round large numbers in a call. Update it to use the console.");
  if (!token.get()) return signOut();
  if (!session) startSession();
  const name = isApprover() ? "approvals" : VIEWS.has(route().view) ? route().view : "decisions";
  for (const tab of tabs) {
    const { view } = route(tab.hash);
    tab.hidden = isApprover() && view !== "approvals";
    tab.ariaCurrent = view === name ? "page" : null;
    if (view === route().view) tab.hash = href(view, { ...route().params, id: "" });
  }
  if (name === current?.name) return;
  current?.abort();
  current = Object.assign(new AbortController(), { name });
  $("#sign-in").hidden = true;
  $("#shell").hidden = false;
  $("main").replaceChildren(VIEWS.get(name)(current.signal, (session.memories[name] ??= {})));
  $("main").focus();
  scrollTo(0, 0);
}

$("#sign-in").onsubmit = (event) => {
  event.preventDefault();
  const given = $("#token")
    .value.trim()
    .match(/(?:^|#token=)(\w+)$/)?.[1];
  event.target.reset();
  if (!given) return signOut(WRONG_TOKEN);
  token.set(given);
  navigate();
};
$("#sign-out").onclick = () => signOut();

const root = document.documentElement;
root.style.colorScheme = localStorage.getItem("theme") ?? "";
$("#theme").onclick = () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.style.colorScheme = root.style.colorScheme ? "" : system === "dark" ? "light" : "dark";
  localStorage.setItem("theme", root.style.colorScheme);
};

connection.addEventListener("refused", () => {
  if (session) signOut(WRONG_TOKEN);
});
connection.addEventListener("outage", ({ detail }) => {
  outage = detail;
  showHealth();
});
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || $("dialog")) return;
  if (event.target.matches("input, select") && event.key !== "Escape") return;
  if (/^[1-9]$/.test(event.key)) tabs[event.key - 1]?.click();
  else $("main > *")?.dispatchEvent(new CustomEvent("shortcut", { detail: event }));
});
addEventListener("hashchange", navigate);
navigate();
