/** A call that waits in `ai`'s own pause. */

import { digestOf, refusal, type CheckedCall, type Decision } from "../host/call.js";
import type { Connection } from "../host/connection.js";
import { toJson } from "../host/values.js";
import type { Json } from "../host/verdict.js";
import type { Answer } from "./messages.js";
import type { StepCalls } from "./step.js";
import type { TicketStore } from "./tickets.js";
import type { ApprovalQuestion, ApprovalStatus, ToolCall } from "./types.js";

const SEND_ALONE = "Send it again, with no other call beside it.";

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

  /** Decides the call, and gives the question if the run must pause. */
  async ask(toolCall: ToolCall, call: CheckedCall, step: StepCalls): Promise<string | undefined> {
    const { decision, isLate } = await step.inTime(() => call.decide());
    const giveUp = (advice: string) => {
      call.decision = decision.then(async (made) => {
        if (!needsPause(made)) return made;
        await this.connection.report(made.verdict, "cancelled");
        return cannotPause(toolCall, advice);
      });
      return undefined;
    };
    if (isLate) return giveUp(SEND_ALONE);
    const made = (call.decision = await decision);
    step.hasAllowedCall ||= made.verdict.outcome === "allow";
    if (!needsPause(made)) return undefined;
    if (await step.repeats(toolCall.toolCallId)) return giveUp(SEND_ALONE);
    const { approval, result } = made.verdict;
    const ticket: Ticket = { ...made, session: call.ctx.sessionKey };
    try {
      await this.store.put(this.#key(toolCall, approval!.id), JSON.stringify(ticket), approval!.expiresAt);
    } catch (error) {
      process.emitWarning(`guardTools cannot store a paused call (${error}); give it a \`tickets\` store`);
      return giveUp("Tell the operator.");
    }
    const { requireApproval, params } = result;
    const rewrite = params && `It will run with ${JSON.stringify(params)}`;
    const lines = [requireApproval.title, requireApproval.description, rewrite, `(busmw approval ${approval!.id})`];
    return lines.filter(Boolean).join("\n");
  }

  /** Reports the answer, and gives the ticket with its final verdict. There is none for a second answer. */
  async answer({ call, question, isYes }: Answer): Promise<Ticket | undefined> {
    const approvalId = approvalIn(question);
    const stored = approvalId && (await this.store.take(this.#key(call, approvalId)));
    if (!stored) return undefined;
    const ticket: Ticket = JSON.parse(stored);
    const verdict = await this.connection.report(ticket.verdict, isYes ? "allow-once" : "deny");
    // A yes on the bus does not overrule the person's no here.
    return { ...ticket, verdict: isYes ? verdict : { outcome: "block", reason: "It was denied.", result: {} } };
  }

  #key({ toolName, toolCallId, input }: ToolCall, approvalId: string): string {
    return digestOf([this.session, approvalId, toolName, toolCallId, toJson(input)]);
  }
}

/** The bus's id in a question of ours. `ai` makes its own id only after we have asked, so ours goes in the text. */
export const approvalIn = (question?: string) => /\(busmw approval (\S+)\)\s*$/.exec(question ?? "")?.[1];

/** Named approvers answer on the bus alone. */
const needsPause = ({ verdict }: Decision) => verdict.outcome === "ask" && !verdict.result.requireApproval.approvers;

export const cannotPause = ({ toolName }: ToolCall, advice = SEND_ALONE) =>
  refusal(`${toolName} was not run: it needs approval, and cannot be paused. ${advice}`);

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
