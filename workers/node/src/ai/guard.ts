/** One line guards an agent of Vercel's `ai`. */

import { AsyncLocalStorage } from "node:async_hooks";
import { randomUUID } from "node:crypto";
import { CheckedCall } from "../host/call.js";
import { Connection, type ConnectOptions } from "../host/connection.js";
import { Refused, type Json } from "../host/verdict.js";
import { isFileTool } from "../shared/table.js";
import { approvalIn, cannotPause, ownStatus, Pauses } from "./approval.js";
import { answersIn, newPrompts } from "./messages.js";
import { checkedModel } from "./model.js";
import { StepCalls } from "./step.js";
import { ticketFiles, type TicketStore } from "./tickets.js";
import { guardedTool, obstacle } from "./tool.js";
import type { ApprovalQuestion, ApprovalStatus, Message, Step, Tool, ToolCall, ToolOptions } from "./types.js";

export interface GuardOptions extends Omit<ConnectOptions, "approval"> {
  /** The conversation's key. Without it, each run is a session of its own. */
  session?: string;
  /** `ai`'s own pause (the default), an answer on the bus, or nobody to ask. */
  approval?: "pause" | "wait" | "nobody";
  /** Needed only if a paused run may resume on another machine. */
  tickets?: TicketStore;
  /** Tools that are left as they are, with no check. */
  unchecked?: string[];
}

/** The session of the tool that is running, for an agent that it starts. */
const parentSession = new AsyncLocalStorage<string>();
/** What each guarded tool or function wraps, so that guarding it again checks once. */
const originals = new WeakMap<object, any>();

/** Gives guarded settings for `generateText`, `streamText` or `ToolLoopAgent`. */
export function guardTools<Settings extends { model: unknown }>(
  settings: Settings,
  options: GuardOptions = {},
): Settings {
  if (!settings?.model || (settings.model as Tool).inputSchema) {
    throw new TypeError("guardTools takes all of a run's settings: guardTools({ model, tools, ... })");
  }
  return new Guard(options).guarded(settings) as Settings;
}

const unwrapped = (value: any) => (originals.has(value) ? originals.get(value) : value);

function wrapping<Wrapper extends object>(value: unknown, wrap: (original: any) => Wrapper): Wrapper {
  const wrapper = wrap(unwrapped(value));
  originals.set(wrapper, unwrapped(value));
  return wrapper;
}

class Guard {
  readonly #connection: Connection;
  readonly #pauses: Pauses;
  readonly #canPause: boolean;
  readonly #session?: string;
  readonly #unchecked: string[];
  /** `ai` names no run to its callbacks, so a run is known by the objects that they are given. */
  readonly #sessions = new WeakMap<object, string>();
  /** By the `toolsContext` that each step is given. */
  readonly #steps = new WeakMap<object, StepCalls>();
  /** By a step's messages, the calls that `toolApproval` has seen and `execute` has not. */
  readonly #calls = new WeakMap<Message[], { toolCall: ToolCall; call: CheckedCall }[]>();

  constructor({ session, approval = "pause", tickets = ticketFiles, unchecked = [], ...rest }: GuardOptions) {
    this.#canPause = approval === "pause";
    this.#connection = new Connection({ ...rest, approval: approval === "pause" ? "wait" : approval });
    this.#pauses = new Pauses(this.#connection, tickets, session);
    this.#session = session;
    this.#unchecked = unchecked;
  }

  guarded(settings: Json): Json {
    const tools = Object.entries<Tool>(settings.tools ?? {}).map(([name, tool]) => [name, this.#tool(name, tool)]);
    return {
      ...settings,
      ...(settings.tools && { tools: Object.fromEntries(tools) }),
      toolApproval: wrapping(settings.toolApproval, (own) => (asked: ApprovalQuestion) => this.#approve(own, asked)),
      prepareStep: wrapping(settings.prepareStep, (own) => (step: Step) => this.#prepareStep(own, step)),
      // An agent's `prepareCall` may bring other tools.
      ...(settings.prepareCall && {
        prepareCall: wrapping(
          settings.prepareCall,
          (own) => async (run: Json) => this.guarded((await own(run)) ?? run),
        ),
      }),
    };
  }

  #tool(toolName: string, given: Tool): Tool {
    if (this.#unchecked.includes(toolName)) return given;
    const why = obstacle(given);
    if (why) throw new TypeError(`${toolName} cannot be checked: ${why}. Remove it, or list it in \`unchecked\`.`);
    return wrapping(given, (tool) =>
      guardedTool(tool, (input, options) => {
        const call = this.#takeCall({ toolName, toolCallId: options.toolCallId, input }, tool, options);
        return { call, within: (work) => parentSession.run(call.ctx.sessionKey, work) };
      }),
    );
  }

  /** A call that `toolApproval` never saw, as one made by another tool, is decided when it runs. */
  #takeCall(toolCall: ToolCall, tool: Tool, { messages }: ToolOptions): CheckedCall {
    const { toolName, toolCallId, input } = toolCall;
    const calls = this.#calls.get(messages) ?? [];
    const at = calls.findIndex(
      ({ toolCall: seen }) => seen.toolName === toolName && seen.toolCallId === toolCallId && seen.input === input,
    );
    return at < 0 ? this.#newCall(toolCall, tool, this.#sessionOf(messages ?? [])) : calls.splice(at, 1)[0].call;
  }

  #newCall({ toolName, toolCallId, input }: ToolCall, tool: Tool, session: string): CheckedCall {
    // An MCP server starts a relative path from a folder of its own.
    const cwdUnknown = ((tool.type === "dynamic" || "_meta" in tool) && isFileTool(toolName)) || undefined;
    return new CheckedCall(this.#connection, toolName, input, this.#context(session, { cwdUnknown }), toolCallId);
  }

  #context(sessionKey: string, more?: Json): Json {
    return this.#connection.context({ host: "vercel-ai", sessionKey, ...more });
  }

  #sessionOf(messages: Message[]): string {
    const session = this.#sessions.get(messages) ?? this.#session ?? parentSession.getStore() ?? randomUUID();
    this.#sessions.set(messages, session);
    return session;
  }

  async #approve(toolApproval: unknown, question: ApprovalQuestion): Promise<ApprovalStatus> {
    const { toolCall, tools, toolsContext, messages } = question;
    const own = await ownStatus(toolApproval, question);
    const step = this.#steps.get(toolsContext);
    if (step) this.#sessions.set(messages, step.session);
    const tool = tools?.[toolCall.toolName];
    if (!tool || !originals.has(tool)) {
      if (this.#unchecked.includes(toolCall.toolName)) return own;
      return { type: "denied", reason: `${toolCall.toolName} was added after guardTools. Tell the operator.` };
    }
    // Before the first step, `ai` asks only about the calls that a person has approved.
    if (!step) return this.#resume(question, tool, own, Boolean(toolApproval || tool.needsApproval));
    if (own.type === "user-approval" && (await step.repeats(toolCall.toolCallId))) {
      return { type: "denied", reason: cannotPause(toolCall).verdict.reason };
    }
    if (own.type === "denied" || own.type === "user-approval") return own;
    const call = this.#newCall(toolCall, tool, step.session);
    if (this.#canPause && !parentSession.getStore()) {
      const reason = await this.#pauses.ask(toolCall, call, step);
      if (reason !== undefined) return { type: "user-approval", reason };
    }
    this.#keepCall(question, call);
    return own;
  }

  /** After a yes to a question of the program's own, the bus decides when the call runs. */
  async #resume(
    asked: ApprovalQuestion,
    tool: Tool,
    own: ApprovalStatus,
    hasOwnRule: boolean,
  ): Promise<ApprovalStatus> {
    const { toolCall, messages } = asked;
    const denied = (why: string): ApprovalStatus => ({
      type: "denied",
      reason: `${toolCall.toolName} was not run: ${why}`,
    });
    // As in `ai`, the first answer for an id counts.
    const answer = answersIn(messages, messages.slice(-1)).find(({ call }) => call.toolCallId === toolCall.toolCallId);
    if (!answer) return denied("prepareStep was set after guardTools, so the prompt is unchecked. Tell the operator.");
    if (!answer.isUnambiguous) return denied("the answer may be for another call with the same id. Send it again.");
    const ticket = await this.#pauses.answer({ ...answer, isYes: answer.isYes && own.type !== "denied" });
    if (ticket) this.#sessions.set(messages, ticket.session);
    if (own.type === "denied") return own;
    if (!answer.isYes) return denied("it was denied.");
    if (!ticket && approvalIn(answer.question)) return denied("its approval is used or gone. Send it again.");
    if (!ticket && !hasOwnRule) return denied("its tool-approval-request has lost its reason. Tell the operator.");
    const call = this.#newCall(toolCall, tool, this.#sessionOf(messages));
    call.decision = ticket;
    this.#keepCall(asked, call);
    return own;
  }

  #keepCall({ toolCall, messages }: ApprovalQuestion, call: CheckedCall): void {
    this.#calls.set(messages, [...(this.#calls.get(messages) ?? []), { toolCall, call }]);
  }

  async #prepareStep(prepareStep: ((step: Step) => Json | undefined) | undefined, step: Step): Promise<Json> {
    const { stepNumber, initialMessages, experimental_steeringMessages: steering = [] } = step;
    if (stepNumber === 0) await this.#reportDenials(initialMessages);
    const session = this.#sessionOf(initialMessages);
    for (const prompt of newPrompts([...(stepNumber === 0 ? initialMessages : []), ...steering])) {
      // A sub-agent's prompt is a model's words. In the real session, `provenance` would trust them as the user's.
      const apart = parentSession.getStore() ? { sessionKey: randomUUID(), sessionId: undefined } : {};
      await this.#check(
        "The prompt was not run",
        "before_agent_run",
        { prompt },
        { ...this.#context(session), ...apart },
      );
    }
    const own = await prepareStep?.(step);
    const toolsContext = { ...(own?.toolsContext ?? step.toolsContext) };
    const calls = new StepCalls(session);
    this.#steps.set(toolsContext, calls);
    const check = async (content: string) =>
      (await this.#check("The answer is withheld", "message_sending", { content }, this.#context(session))).content ??
      content;
    const model = checkedModel(
      own?.model ?? step.model,
      check,
      this.#connection.hasNoHandler("message_sending"),
      calls,
    );
    return { ...own, model, toolsContext };
  }

  async #reportDenials(messages: Message[]): Promise<void> {
    for (const answer of answersIn(messages).filter(({ isYes }) => !isYes)) {
      const ticket = await this.#pauses.answer(answer);
      if (ticket) this.#sessions.set(messages, ticket.session);
    }
  }

  async #check(effect: string, hook: string, event: Json, ctx: Json): Promise<Json> {
    const { outcome, reason, result } = await this.#connection.emit(hook, event, ctx);
    if (outcome !== "allow") throw new Refused(`${effect}. ${reason ?? ""}`.trim());
    return result;
  }
}
