// What leaves the host with each event.

import { folders } from "./folders.js";
import { withPaths } from "./paths.js";
import { withUserMessage } from "./prompts.js";
import { isFileTool } from "./table.js";

/** An allowlist, because `ctx.config` and `ctx.cfg` hold the gateway's tokens in clear. */
const CONTEXT = [
  ...["agentId", "sessionKey", "sessionId", "runId", "jobId", "trigger", "inputProvenance", "trace"],
  ...["childSessionKey", "requesterSessionKey", "modelProviderId", "modelId", "contextTokenBudget"],
  ...["toolName", "toolCallId", "toolKind", "toolInputKind", "requester"],
  ...["channel", "channelId", "messageProvider", "accountId", "conversationId", "chatId", "messageId", "senderId"],
  ...["dispatchKind", "targetType", "requestKind"],
];

export function describe(api, hook, event, hostCtx) {
  const ctx = { host: "openclaw" };
  for (const field of CONTEXT) ctx[field] = hostCtx[field];
  if (hook !== "before_tool_call" && hook !== "after_tool_call") {
    try {
      Object.assign(ctx, folders(api, hostCtx));
    } catch {
      // No path is judged here, so a session that cannot be read is no reason to refuse.
    }
    return { event: withUserMessage(hook, event, hostCtx), ctx };
  }
  const { cwd = process.cwd(), workspaceDir = process.cwd() } = folders(api, hostCtx, "main");
  Object.assign(ctx, { cwd, workspaceDir });
  // An MCP server starts a relative path from a folder of its own.
  if (/.__./.test(event.toolName) && isFileTool(event.toolName)) ctx.cwdUnknown = true;
  return { event: withPaths(event, ctx), ctx };
}
