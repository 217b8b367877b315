// Signing in, the header, and switching views.

import { connection, get, poll, token } from "./api.js";
import { h, prose, show } from "./dom.js";
import { count, plural } from "./format.js";
import { route } from "./route.js";
import { approvals } from "./views/approvals.js";
import { decisions } from "./views/decisions.js";
import { grants } from "./views/grants.js";
import { hosts } from "./views/hosts.js";
import { plugins } from "./views/plugins.js";

/** Each takes a signal that aborts when it is left, and returns its element. */
const VIEWS = new Map(Object.entries({ decisions, approvals, grants, plugins, hosts }));

const $ = (selector) => document.querySelector(selector);
const tabs = [...document.querySelectorAll("nav a")];
let session, current, status, outage;

/** Such a token opens the approvals of its groups, and nothing else. */
const isApprover = () => token.get().startsWith("busmw_approver_");

function showHealth() {
  const problems = status?.problems.length;
  const [tone, words] = outage
    ? ["bad", "Offline"]
    : problems
      ? ["warn", plural(problems, "problem")]
      : ["good", "Healthy"];
  const pending = status?.pendingApprovals ? count(status.pendingApprovals) : "";
  show($("#health"), (status || outage) && h(`span.state.${tone}`, words));
  show($("#outage"), outage && [h("strong", "Not up to date. Trying again…"), prose(outage)]);
  show($("#pending"), pending);
  document.title = pending ? `(${pending}) bus-middleware` : "bus-middleware";
}

function startSession() {
  const { signal } = (session = new AbortController());
  const refresh = async () => {
    const latest = await get("status");
    if (!signal.aborted) status = latest;
  };
  if (!isApprover()) poll(refresh, 1000, signal, { whileHidden: true });
}

function signOut(why = "") {
  token.forget();
  session?.abort();
  current?.abort();
  session = current = status = undefined;
  show($("main"));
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
    history.replaceState(null, "", "#/decisions");
  }
  if (!JSON.rawJSON) return signOut("This browser would round large numbers in a call. Update it to use the console.");
  if (!token.get()) return signOut();
  if (!session) startSession();
  const name = isApprover() ? "approvals" : VIEWS.has(route().view) ? route().view : "decisions";
  for (const tab of tabs) tab.hidden = isApprover() && tab.hash !== "#/approvals";
  if (name === current?.name) return;
  current?.abort();
  current = Object.assign(new AbortController(), { name });
  for (const tab of tabs) tab.ariaCurrent = tab.hash === `#/${name}` ? "page" : null;
  $("#sign-in").hidden = true;
  $("#shell").hidden = false;
  $("main").replaceChildren(VIEWS.get(name)(current.signal));
  $("main").focus();
  scrollTo(0, 0);
}

$("#sign-in").onsubmit = (event) => {
  event.preventDefault();
  token.set($("#token").value.trim());
  event.target.reset();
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
  if (session) signOut("That is not the operator's token or an approver's, or it has been replaced.");
});
connection.addEventListener("outage", ({ detail }) => {
  outage = detail;
  showHealth();
});
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, select") && event.key !== "Escape") return;
  if (/^[1-9]$/.test(event.key)) tabs[event.key - 1]?.click();
  else $("main > *")?.dispatchEvent(new CustomEvent("shortcut", { detail: event }));
});
addEventListener("hashchange", navigate);
navigate();
