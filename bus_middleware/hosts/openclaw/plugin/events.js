// What leaves the host with each event.

import { resolve } from "node:path";
import { expandHome, resolvePaths } from "./paths.js";

/** An allowlist, because `ctx.config` and `ctx.cfg` hold the gateway's tokens in clear. */
const CONTEXT = [
  ...["agentId", "sessionKey", "sessionId", "runId", "jobId", "trigger", "trace", "workspaceDir"],
  ...["childSessionKey", "requesterSessionKey", "modelProviderId", "modelId", "contextTokenBudget"],
  ...["toolName", "toolCallId", "toolKind", "toolInputKind", "requester"],
  ...["channel", "channelId", "messageProvider", "accountId", "conversationId", "chatId", "messageId", "senderId"],
  ...["dispatchKind", "targetType", "requestKind"],
];

export function describe(api, hook, event, hostCtx) {
  const ctx = { host: "openclaw", cwd: hostCtx.workspaceDir };
  for (const field of CONTEXT) ctx[field] = hostCtx[field];
  if (hook !== "before_tool_call" && hook !== "after_tool_call") return { event, ctx };
  ctx.cwd = toolFolder(api, hostCtx);
  return { event: { ...event, resolvedPaths: resolvePaths(event, ctx.cwd) }, ctx };
}

/** OpenClaw does not tell tool hooks where the tool runs. This is its own order of precedence. */
function toolFolder(api, { agentId = "main", sessionKey, workspaceDir }) {
  const config = api.runtime?.config?.current?.() ?? api.config ?? {};
  const { entries, defaults } = config.agents ?? {};
  const agent = api.runtime?.agent;
  const session = sessionKey && agent?.session?.getSessionEntry?.({ agentId, sessionKey });
  const folder =
    session?.spawnedCwd ||
    entries?.[agentId]?.cwd ||
    defaults?.cwd ||
    session?.spawnedWorkspaceDir ||
    workspaceDir ||
    agent?.resolveAgentWorkspaceDir?.(config, agentId);
  return resolve(expandHome(folder || "."));
}
