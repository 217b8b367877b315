// Turns an `ask` verdict into OpenClaw's own approval. Whichever side is answered first, the other is told.

import { setTimeout as sleep } from "node:timers/promises";
import { postOn } from "./calls.js";
import { shorten } from "./shorten.js";

const CHOICES = ["allow-once", "allow-always", "deny"];
const MAX_TITLE = 80;
const MAX_WAIT_MS = 600_000;
/** OpenClaw's prompt starts later than the bus's approval, and a yes must not come after the bus has said no. */
const EARLY_MS = 1000;
/** OpenClaw denies at every timeout, so where silence allows, its prompt must stay until the bus says so. */
const LATE_MS = 15_000;
const POLL_MS = 20_000;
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
