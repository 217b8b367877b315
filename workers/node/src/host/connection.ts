/** The service's HTTP API, through the client of the OpenClaw plugin. */

import { randomUUID } from "node:crypto";
import { resolve } from "node:path";
import { BusError } from "../errors.js";
import { concluded, emitCall, postOn, waitForApprovers } from "../shared/calls.js";
import { HOOKS, outageReason } from "../shared/catalog.js";
import { Client, defaultHome } from "../shared/client.js";
import type { Json, Verdict } from "./verdict.js";

const DEADLINE_MS = 30_000;
/** A wait outlasts its approval by this much, so that the bus applies `timeoutBehavior` first. */
const LATE_MS = 15_000;
/** A tool may change folder, and that must not move the workspace. */
const FIRST_FOLDER = process.cwd();

/** By BUSMW_HOME. Each holds one long poll, so all connections share it. */
const clients = new Map<string, Client>();

export interface ConnectOptions {
  /** Sent with every event. A function is called each time. */
  ctx?: Json | (() => Json);
  /** For each verdict, without the time that a person takes. The default is 30,000. */
  deadlineMs?: number;
  /** Whether a call that needs approval waits for an answer on the bus (the default), or there is nobody to ask. */
  approval?: "wait" | "nobody";
}

export class Connection {
  readonly #client: Client;
  readonly #deadlineMs: number;
  readonly #approval: "ask" | "nobody";
  readonly #ctx: ConnectOptions["ctx"];

  constructor({ ctx, deadlineMs = DEADLINE_MS, approval = "wait", ...unknown }: ConnectOptions) {
    for (const name in unknown) throw new TypeError(`there is no option "${name}"`);
    if (approval !== "wait" && approval !== "nobody") throw new TypeError(`"${approval}" is no choice for approval`);
    if (!(deadlineMs > 0 && deadlineMs < 2 ** 31)) throw new TypeError("deadlineMs must be a positive number");
    const home = defaultHome();
    if (!clients.has(home)) clients.set(home, new Client(home));
    this.#client = clients.get(home)!;
    this.#deadlineMs = deadlineMs;
    this.#approval = approval === "wait" ? "ask" : approval;
    this.#ctx = ctx;
  }

  /** The `ctx` option over what the adapter knows, and `own` over both, with absolute folders. */
  context(known: Json, own?: Json): Json {
    const ctx = { ...known, ...(typeof this.#ctx === "function" ? this.#ctx() : this.#ctx), ...own };
    const workspaceDir = resolve(FIRST_FOLDER, ctx.workspaceDir ?? ctx.cwd ?? ".");
    return { ...ctx, cwd: resolve(ctx.cwd ?? "."), workspaceDir };
  }

  /** Only if a complete roster says so. */
  hasNoHandler(hook: string): boolean {
    return this.#client.handled()?.includes(hook) === false;
  }

  /** The outcome may be `ask`. If the bus gives no verdict, a guarding hook is refused. */
  async emit(hook: string, event: Json, ctx: Json, signal?: AbortSignal): Promise<Verdict> {
    if (!HOOKS.includes(hook)) throw new BusError(`there is no hook named "${hook}"`);
    const body = { event, ctx, approval: this.#approval };
    if (hook !== "before_tool_call") return this.#client.emit(hook, body, this.#deadlineMs, signal);
    return emitCall(this.#client, body, this.#deadlineMs, signal, process.emitWarning);
  }

  /** The final verdict, once a person has answered on the bus. */
  async wait(verdict: Verdict, signal?: AbortSignal): Promise<Verdict> {
    if (verdict.outcome !== "ask") return verdict;
    const end = performance.now() + verdict.result.requireApproval.timeoutMs + LATE_MS;
    return settled(waitForApprovers(this.#client, verdict, end, signal), signal);
  }

  /** The final verdict, given the answer that a person gave the host. An earlier one wins, and a yes holds once. */
  async report(verdict: Verdict, decision: "allow-once" | "deny" | "cancelled"): Promise<Verdict> {
    const options = { signal: AbortSignal.timeout(this.#deadlineMs) };
    const reply = postOn(this.#client, verdict.approval!, "report", { decision, claim: randomUUID() }, 0, options);
    return settled(reply.then((answer) => concluded(verdict, answer)));
  }
}

async function settled(verdict: Promise<Verdict>, signal?: AbortSignal): Promise<Verdict> {
  // The client's pauses between tries do not keep the process alive.
  const alive = setInterval(() => {}, DEADLINE_MS);
  try {
    return await verdict;
  } catch (error) {
    const reason = signal?.aborted ? "The call was cancelled." : outageReason((error as Error).message);
    return { outcome: "block", reason, result: {} };
  } finally {
    clearInterval(alive);
  }
}
