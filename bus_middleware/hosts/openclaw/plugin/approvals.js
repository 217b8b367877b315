// Turns an `ask` verdict into OpenClaw's own approval. Whichever side is answered first, the other is told.

import { setTimeout as sleep } from "node:timers/promises";
import { shorten } from "./shorten.js";

const CHOICES = ["allow-once", "allow-always", "deny"];
const MAX_TITLE = 80;
const MAX_WAIT_MS = 600_000;
/** OpenClaw's prompt starts later than the bus's approval, and a yes must not come after the bus has said no. */
const EARLY_MS = 1000;
/** OpenClaw denies at every timeout, so where silence allows, its prompt must stay until the bus says so. */
const LATE_MS = 15_000;
const POLL_MS = 20_000;
const ATTENDED_POLL_MS = 2000;
const ANSWER_MS = 3000;
const RETRY_MS = 500;
const TRIES = 60;
/** OpenClaw spells these out before it counts, so they are spelled out here, before the cut. */
const INVISIBLE = /(?![ \n])[\p{Cc}\p{Cf}\p{Cs}\p{Z}\u115f\u1160\u3164\uffa0]/gu;

/** The result for `before_tool_call`. `host` has OpenClaw's `config` and `maxDescription`, and `warn`. */
export function askInOpenClaw(client, { result, approval }, host) {
  const { title, description, severity, timeoutMs, timeoutBehavior, timeoutReason, allowedDecisions, scope } =
    result.requireApproval;
  const lenient = timeoutBehavior === "allow";
  const waitMs = lenient ? timeoutMs + LATE_MS : Math.max(timeoutMs - EARLY_MS, Math.ceil(timeoutMs / 2));
  const label = `\n(busmw ${approval.id})`;
  const ended = new AbortController();

  const post = (...rest) => postOn(client, approval, ...rest);

  async function followBus(signal) {
    let reply = {};
    while (!reply.resolution) reply = await post("wait", { waitMs: POLL_MS }, POLL_MS, { signal, background: true });
    const fallback = reply.allowed ? "allow-once" : "deny";
    await answerPrompt(host.config, label, CHOICES.includes(reply.resolution) ? reply.resolution : fallback, signal);
  }

  async function onResolution(decision) {
    ended.abort();
    // After OpenClaw's timeout the call does not run, and the bus must not record that it did.
    const { allowed } = await post(
      "report",
      { decision: lenient && decision === "timeout" ? "cancelled" : decision },
      0,
    );
    if (decision.startsWith("allow") && !allowed) host.warn(`approval ${approval.id} ran, but the bus had refused it`);
  }

  followBus(ended.signal).catch((error) => {
    if (!ended.signal.aborted) host.warn(`approval ${approval.id} can be answered only in OpenClaw: ${error.message}`);
  });
  const requireApproval = {
    title: fit(title.replace(/\s+/g, " "), MAX_TITLE),
    description: fit(description?.trim() || title, host.maxDescription - label.length) + label,
    timeoutMs: Math.min(MAX_WAIT_MS, waitMs),
    severity,
    timeoutReason,
    allowedDecisions,
    scope,
    onResolution,
  };
  return { ...result, requireApproval };
}

/** The final verdict of a call that only named approvers may allow. `end` is by `performance.now()`. */
export async function waitForApprovers(client, verdict, end, signal) {
  let reply = {};
  try {
    while (!reply.resolution) {
      const deadlineMs = Math.max(Math.floor(end - performance.now()), 0);
      const body = { waitMs: ATTENDED_POLL_MS, attended: true, deadlineMs };
      const until = AbortSignal.any([AbortSignal.timeout(deadlineMs + ANSWER_MS), ...(signal ? [signal] : [])]);
      reply = await postOn(client, verdict.approval, "wait", body, ATTENDED_POLL_MS, { signal: until });
    }
  } catch (error) {
    cancelApproval(client, verdict.approval).catch(() => {});
    throw error;
  }
  const { requireApproval, ...result } = verdict.result;
  if (reply.allowed) return { ...verdict, outcome: "allow", result };
  return { ...verdict, outcome: "block", reason: reply.reason, result: { block: true, blockReason: reply.reason } };
}

/** Ends an approval that nobody will be prompted for. */
export function cancelApproval(client, approval) {
  return postOn(client, approval, "report", { decision: "cancelled" }, 0);
}

async function postOn(client, { id, token }, verb, body, waitMs, options) {
  for (let tries = 1; ; tries++) {
    try {
      return await client.post(`/v1/approvals/${id}/${verb}`, { token, ...body }, waitMs + ANSWER_MS, options);
    } catch (error) {
      if ((error.status ?? 503) !== 503 || tries === TRIES) throw error;
      await sleep(RETRY_MS, undefined, { ref: false, signal: options?.signal });
    }
  }
}

/** Answers this plugin's own prompt, the one whose description ends in `label`, as a chat channel's button would. */
async function answerPrompt(config, label, decision, signal) {
  const { createOperatorApprovalsGatewayClient } = await import("openclaw/plugin-sdk/gateway-runtime");
  let connected = false;
  const gateway = await createOperatorApprovalsGatewayClient({
    config,
    clientDisplayName: "busmw",
    onHelloOk: () => (connected = true),
  });
  const isOurs = ({ request }) => request.pluginId === "busmw" && request.description.endsWith(label);
  try {
    gateway.start();
    // The bus can be answered before OpenClaw has put up its prompt.
    for (let tries = 0; tries < TRIES; tries++) {
      const prompt = connected && (await gateway.request("plugin.approval.list", {})).find(isOurs);
      if (prompt) return await gateway.request("plugin.approval.resolve", { id: prompt.id, decision });
      await sleep(connected ? RETRY_MS : RETRY_MS / 5, undefined, { ref: false, signal });
    }
    throw new Error("its prompt was not found");
  } finally {
    gateway.stop();
  }
}

function fit(text, limit) {
  const spell = (character) => `\\u{${character.codePointAt(0).toString(16).toUpperCase()}}`;
  return shorten(text.replace(INVISIBLE, spell), limit);
}
