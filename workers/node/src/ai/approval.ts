/** A call that waits in `ai`'s own pause. */

import { digestOf, type CheckedCall, type Decision } from "../host/call.js";
import type { Connection } from "../host/connection.js";
import { toJson } from "../host/values.js";
import type { Json } from "../host/verdict.js";
import type { TicketStore } from "./tickets.js";
import type { ApprovalQuestion, ApprovalStatus, ToolCall } from "./types.js";

export interface Ticket extends Decision {
  /** The run goes on in the session that it paused in. */
  session: string;
}

export class Pauses {
  /** `session` is the one that the program has named. A ticket is found only under that name. */
  constructor(
    private readonly connection: Connection,
    private readonly store: TicketStore,
    private readonly session?: string,
  ) {}

  /** Decides the call, and gives the question if the run must pause. Named approvers answer on the bus alone. */
  async ask(toolCall: ToolCall, call: CheckedCall): Promise<string | undefined> {
    const { verdict, digest } = await call.decide();
    if (verdict.outcome !== "ask" || verdict.result.requireApproval.approvers) return undefined;
    const ticket: Ticket = { verdict, digest, session: call.ctx.sessionKey };
    try {
      await this.store.put(this.#key(toolCall), JSON.stringify(ticket), verdict.approval!.expiresAt);
    } catch (error) {
      await this.connection.report(verdict, "cancelled");
      process.emitWarning(`guardTools cannot store a paused call (${error}); give it a \`tickets\` store`);
      call.refuse(`${toolCall.toolName} was not run: it needs approval, and cannot be paused. Tell the operator.`);
      return undefined;
    }
    const { requireApproval, params } = verdict.result;
    const rewrite = params && `It will run with ${JSON.stringify(params)}`;
    return [requireApproval.title, requireApproval.description, rewrite].filter(Boolean).join("\n");
  }

  /** Reports the answer, and gives the ticket with its final verdict. There is none for a second answer. */
  async answer(toolCall: ToolCall, isYes: boolean): Promise<Ticket | undefined> {
    const stored = await this.store.take(this.#key(toolCall));
    if (!stored) return undefined;
    const ticket: Ticket = JSON.parse(stored);
    const verdict = await this.connection.report(ticket.verdict, isYes ? "allow-once" : "deny");
    // A yes on the bus does not overrule the person's no here.
    return { ...ticket, verdict: isYes ? verdict : { outcome: "block", reason: "It was denied.", result: {} } };
  }

  #key({ toolName, toolCallId, input }: ToolCall): string {
    return digestOf([this.session, toolName, toolCallId, toJson(input)]);
  }
}

/** What the program's own `toolApproval`, or else the tool's `needsApproval`, says of a call. */
export async function ownStatus(toolApproval: any, question: ApprovalQuestion): Promise<ApprovalStatus> {
  const { toolCall, tools, toolsContext, runtimeContext, messages } = question;
  const { toolName, toolCallId, input } = toolCall;
  const entry = (holder?: Json) => (holder && Object.hasOwn(holder, toolName) ? holder[toolName] : undefined);
  const resolve = (rule: any, more: Json) =>
    typeof rule === "function" ? rule(input, { toolCallId, messages, ...more }) : rule;
  const context = entry(toolsContext);
  let status;
  if (typeof toolApproval === "function") status = await toolApproval(question);
  else if (entry(toolApproval)) status = await resolve(entry(toolApproval), { toolContext: context, runtimeContext });
  else if (await resolve(entry(tools)?.needsApproval, { context })) status = "user-approval";
  return status && typeof status === "object" ? status : { type: status ?? "not-applicable" };
}
