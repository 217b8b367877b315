// One registration of the plugin. OpenClaw makes several, each from a fresh copy of these modules.

import { askInOpenClaw } from "./approvals.js";
import { BlockingClient } from "./blocking.js";
import { emitCall, waitForApprovers } from "./calls.js";
import { OBSERVING, OUTGOING } from "./catalog.js";
import { Client, defaultHome, unchecked } from "./client.js";
import { describe } from "./events.js";
import { obey } from "./hooks.js";
import { expandHome } from "./paths.js";

const DEFAULTS = { timeoutMs: 30_000, syncTimeoutMs: 2000, approvals: "openclaw", skipHooks: [] };
const OBSERVING_MS = 4000;
/** Channels give the whole step 15 s. */
const OUTGOING_MS = 13_000;
/** The longest timeout that OpenClaw takes. */
export const MAX_MS = 600_000;
/** How much is used of a timeout that the operator has set in OpenClaw, which lets a message through at its end. */
const OWN_SHARE = 0.8;
const MAX_STOPPED = 1000;

/** By BUSMW_HOME, for all copies. */
const connections = (globalThis[Symbol.for("busmw.connections.1")] ??= new Map());

const callKey = ({ runId, toolCallId }) => `${runId} ${toolCallId}`;

class Connection {
  users = 0;
  /** Calls refused with no verdict. OpenClaw reports their end too, which `status` would take for an unguarded run. */
  stopped = new Set();

  constructor(home) {
    this.client = new Client(home);
    this.blocking = new BlockingClient(home);
  }
}

export class Bridge {
  #api;
  #home;
  #connection;
  #outage;

  constructor(api) {
    this.#api = api;
    this.settings = { ...DEFAULTS, ...api.pluginConfig };
    this.#home = expandHome(this.settings.home || defaultHome());
    const [year, month] = String(api.runtime?.version).split(".").map(Number);
    this.since2026_9 = year * 100 + month >= 202609;
  }

  /** The result for OpenClaw. It always settles, and never rejects. */
  async decide(hook, event, ctx) {
    try {
      const { client, stopped } = this.#connect();
      if (hook === "after_tool_call" && stopped.delete(callKey(event))) return undefined;
      const waits = hook === "before_tool_call" && this.settings.approvals === "bus";
      const body = { ...describe(this.#api, hook, event, ctx), approval: waits ? "wait" : "ask" };
      const timeoutMs = this.#timeoutMs(hook, waits);
      const end = performance.now() + this.#timeoutMs(hook, true);
      // Only on a tool call does the signal mean that the event itself is off.
      const verdict = await (hook === "before_tool_call"
        ? emitCall(client, body, timeoutMs, ctx.abortSignal, (line) => this.#warn(hook, line))
        : client.emit(hook, body, timeoutMs));
      if (hook === "before_tool_call" && !verdict.id && verdict.outcome === "block" && event.toolCallId) {
        stopped.add(callKey(event));
        if (stopped.size > MAX_STOPPED) stopped.delete(stopped.values().next().value);
      }
      if (verdict.outcome !== "ask") return this.#obey(hook, verdict, event);
      if (verdict.result.requireApproval.approvers) {
        return this.#obey(hook, await waitForApprovers(client, verdict, end, ctx.abortSignal), event);
      }
      return askInOpenClaw(client, this.#logged(hook, verdict), {
        config: this.#api.config,
        maxDescription: this.since2026_9 ? 512 : 256,
        warn: (line) => this.#warn(hook, line),
      });
    } catch (error) {
      return this.#broken(hook, error, event);
    }
  }

  decideNow(hook, event, ctx) {
    try {
      const { client, blocking } = this.#connect();
      if (client.handled()?.includes(hook) === false) return undefined;
      const body = describe(this.#api, hook, event, ctx);
      const script = new URL("./thread.js", import.meta.url);
      return this.#obey(hook, blocking.emit(hook, body, this.settings.syncTimeoutMs, script), event);
    } catch (error) {
      return this.#broken(hook, error, event);
    }
  }

  /** A reload closes nothing by itself. */
  dispose() {
    const connection = this.#connection;
    this.#connection = undefined;
    if (!connection || --connection.users) return;
    connections.delete(this.#home);
    connection.client.close();
    connection.blocking.close();
  }

  #connect() {
    if (!this.#connection) {
      const home = this.#home;
      if (!connections.has(home)) connections.set(home, new Connection(home));
      this.#connection = connections.get(home);
      this.#connection.users++;
    }
    return this.#connection;
  }

  #timeoutMs(hook, waitsForPerson) {
    const set = this.#api.config?.plugins?.entries?.busmw?.hooks;
    const hostMs = set?.timeouts?.[hook] ?? set?.timeoutMs;
    let ownMs = waitsForPerson ? MAX_MS - 10_000 : this.settings.timeoutMs;
    if (OBSERVING.includes(hook)) ownMs = Math.min(ownMs, OBSERVING_MS);
    if (OUTGOING.includes(hook)) ownMs = Math.min(ownMs, OUTGOING_MS);
    return hostMs ? Math.min(ownMs, hostMs * OWN_SHARE) : ownMs;
  }

  #obey(hook, verdict, event) {
    return obey(hook, this.#logged(hook, verdict), event);
  }

  #broken(hook, error, event) {
    return this.#obey(hook, unchecked(hook, `the OpenClaw plugin failed (${error?.message})`), event);
  }

  /** An outage is logged once, and not for each event. */
  #logged(hook, verdict) {
    const { outage, warnings = [] } = verdict;
    for (const line of outage && outage !== this.#outage ? [outage] : warnings) this.#warn(hook, line);
    if (verdict.id || outage) this.#outage = outage;
    return verdict;
  }

  #warn(hook, line) {
    this.#api.logger?.warn(`busmw: ${hook}: ${JSON.stringify(line)}`);
  }
}
