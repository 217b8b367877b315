// A tool call's verdict and its approval, for any host. The Node package is built with this file and its imports.

import { setTimeout as sleep } from "node:timers/promises";
import { UNSTABLE_REWRITE } from "./catalog.js";
import { withNewLinks } from "./paths.js";

const ATTENDED_POLL_MS = 2000;
const ANSWER_MS = 3000;
const RETRY_MS = 500;
const TRIES = 60;

/** Asks once more if a rewrite leads through a symlink that the validators were not told of. */
export async function emitCall(client, body, timeoutMs, signal, warn) {
  const hook = "before_tool_call";
  const end = performance.now() + timeoutMs;
  for (let round = 0, { event } = body; round < 2; round++) {
    const verdict = await client.emit(hook, { ...body, event }, end - performance.now(), signal);
    event = withNewLinks(event, verdict.result, body.ctx);
    if (!event) return verdict;
    if (verdict.outcome === "ask") {
      const { approval } = verdict;
      cancelApproval(client, approval).catch((error) =>
        warn(`approval ${approval.id} is left to expire: ${error.message}`),
      );
    }
  }
  return { outcome: "block", reason: UNSTABLE_REWRITE };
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
  return concluded(verdict, reply);
}

/** What an `ask` verdict becomes once the bus has a resolution. */
export function concluded(verdict, reply) {
  const { requireApproval, ...result } = verdict.result;
  if (reply.allowed) return { ...verdict, outcome: "allow", result };
  return { ...verdict, outcome: "block", reason: reply.reason, result: { block: true, blockReason: reply.reason } };
}

/** Ends an approval that nobody will be prompted for. */
export function cancelApproval(client, approval) {
  return postOn(client, approval, "report", { decision: "cancelled" }, 0);
}

export async function postOn(client, { id, token }, verb, body, waitMs, options) {
  for (let tries = 1; ; tries++) {
    try {
      return await client.post(`/v1/approvals/${id}/${verb}`, { token, ...body }, waitMs + ANSWER_MS, options);
    } catch (error) {
      if ((error.status ?? 503) !== 503 || tries === TRIES) throw error;
      await sleep(RETRY_MS, undefined, { ref: false, signal: options?.signal });
    }
  }
}
