// Where a session's tools run, and which folder bounds them. OpenClaw tells tool hooks neither.

import { resolve } from "node:path";
import { expandHome } from "./paths.js";

const MAX_ANCESTORS = 32;

const agentOf = (sessionKey) => /^agent:([^:]+):/.exec(sessionKey ?? "")?.[1];
const absolute = (folder) => (folder ? resolve(expandHome(folder)) : undefined);

/** `cwd` and `workspaceDir`, each undefined if it cannot be known. `defaultAgent` is for an event that names none. */
export function folders(api, hostCtx, defaultAgent) {
  const { sessionKey, agentId = agentOf(sessionKey) ?? defaultAgent } = hostCtx;
  if (!agentId) return { cwd: hostCtx.workspaceDir, workspaceDir: hostCtx.workspaceDir };
  const config = api.runtime?.config?.current?.() ?? api.config ?? {};
  const agent = api.runtime?.agent;
  const configured = config.agents?.entries?.[agentId]?.cwd || config.agents?.defaults?.cwd;
  const agentFolder = absolute(
    configured || agent?.resolveAgentWorkspaceDir?.(config, agentId) || hostCtx.workspaceDir,
  );

  const read = (key) => (key && agent?.session?.getSessionEntry?.({ agentId, sessionKey: key })) || {};
  // OpenClaw's own order of precedence.
  const cwdOf = (session) => absolute(session.spawnedCwd || configured || session.spawnedWorkspaceDir) ?? agentFolder;

  /** The model names the folder of a session that it spawns, so that one keeps its parent's workspace. */
  function workspaceOf(session, ancestors) {
    const cwd = cwdOf(session);
    const spawned = session.spawnedBy || session.spawnDepth > 0;
    // OpenClaw itself makes and places a worktree.
    if (!spawned || session.worktree || cwd === agentFolder) return cwd;
    const parent = session.spawnedBy ?? session.parentSessionKey;
    const inherits = agentOf(parent) === agentId && ancestors < MAX_ANCESTORS;
    return inherits ? workspaceOf(read(parent), ancestors + 1) : agentFolder;
  }

  const session = read(sessionKey);
  return { cwd: cwdOf(session), workspaceDir: workspaceOf(session, 0) };
}
