// Generated from the Python models by `make generated`. Do not edit.

export type Resolution = "allow-once" | "allow-always" | "deny" | "timeout" | "cancelled";

export interface AgentEnd {
  messages?: Array<unknown> | null;
  success?: boolean | null;
  error?: string | null;
  durationMs?: number | null;
  [field: string]: unknown;
}

export interface AgentFinalize {
  runId?: string | null;
  lastAssistantMessage?: string | null;
  messages?: Array<unknown> | null;
  [field: string]: unknown;
}

export interface AgentReply {
  cleanedBody?: string | null;
  [field: string]: unknown;
}

export interface AgentReplyResult {
  handled?: boolean | null;
  reply?: Record<string, unknown> | null;
  reason?: string | null;
}

export interface AgentRun {
  prompt?: string | null;
  messages?: Array<unknown> | null;
  systemPrompt?: string | null;
  senderIsOwner?: boolean | null;
  currentUserMessage?: string | null;
  [field: string]: unknown;
}

export interface AgentRunResult {
  outcome: "pass" | "block";
  reason?: string | null;
  message?: string | null;
  category?: string | null;
  metadata?: Record<string, unknown> | null;
}

export interface AgentStartResult {
  prependContext?: string | null;
  appendContext?: string | null;
  systemPrompt?: string | null;
  prependSystemContext?: string | null;
  appendSystemContext?: string | null;
  toolsAllow?: Array<string> | null;
  modelOverride?: string | null;
  providerOverride?: string | null;
}

/** All that is known of one call so far. With nothing but its id, it means "still working". */
export interface Answer {
  id: string;
  results?: Record<string, unknown>;
  errors?: Record<string, string>;
  ms?: Record<string, number>;
  passed?: Array<number>;
  notes?: Record<string, string>;
  overloaded?: boolean;
  queuedMs?: number;
  traced?: boolean;
  startedNs?: Record<string, number>;
  service?: string;
}

/** Worker to coordinator. */
export interface Answers {
  v: 1;
  replica: string;
  answers: Array<Answer>;
}

export interface ApprovalRequest {
  title: string;
  description?: string;
  severity?: "info" | "warning" | "critical";
  timeoutMs?: number;
  timeoutBehavior?: "allow" | "deny";
  timeoutReason?: string | null;
  allowedDecisions?: Array<"allow-once" | "allow-always" | "deny"> | null;
  approvers?: Array<string> | null;
  scope?: unknown;
  pluginId?: string | null;
  onResolution?: ((resolution: Resolution) => unknown) | boolean | null;
}

export interface Call {
  id: string;
  eventId: string;
  now: number;
  event: Uint8Array;
  ctx: Uint8Array;
  rewrote?: Array<string>;
  traceparent?: string;
  resolution?: "allow-once" | "allow-always" | "deny" | "timeout" | "cancelled";
}

/** Coordinator to worker: calls that want the same handlers. The highest tier comes first. */
export interface Calls {
  v: 1;
  coordinator: string;
  hook: string;
  tiers: Array<Array<Wanted>>;
  calls: Array<Call>;
  takesPassed?: boolean;
}

/** Coordinator to one replica: nobody waits for these calls any longer. */
export interface Cancels {
  v: 1;
  cancel: Array<string>;
}

export interface ContextResult {
  prependContext?: string | null;
  appendContext?: string | null;
}

/** Counts this event, once, unless `most` others are in the window. The reply is {retryMs}: 0 if it was counted. */
export interface Count {
  v: 1;
  op: "get" | "swap" | "inject" | "count" | "sum" | "counted";
  hook: string;
  eventId: string;
  now: number;
  session?: string;
  key: string;
  most: number;
  windowMs: number;
  streak?: string;
}

export interface CronChange {
  action?: string | null;
  jobId?: string | null;
  job?: Record<string, unknown> | null;
  [field: string]: unknown;
}

export interface DeliveryTargetResult {
  origin?: Record<string, unknown> | null;
}

export interface DispatchResult {
  handled?: boolean | null;
  text?: string | null;
}

/** Host to service. The reply is the verdict. */
export interface Emit {
  v?: 1;
  event: Record<string, unknown>;
  ctx?: Record<string, unknown>;
  deadlineMs?: number;
  approval?: "wait" | "ask" | "nobody" | "poll" | "prompt";
}

export interface EvaluationResult {
  decision?: "pass" | "revise" | "block" | null;
  decisionReason?: string | null;
  summary?: string | null;
  findings?: Array<Finding> | null;
  metrics?: Record<string, string | number | boolean> | null;
  evaluatorVersion?: string | null;
  mode?: string | null;
}

export interface ExecEnv {
  toolName?: string | null;
  host?: string | null;
  [field: string]: unknown;
}

/** A flat map of variables. */
export interface ExecEnvResult {
  [field: string]: string;
}

export interface FinalizeResult {
  action?: "continue" | "revise" | "finalize" | null;
  reason?: string | null;
  retry?: Retry | null;
}

export interface Finding {
  ruleId: string;
  severity: "info" | "warn" | "critical";
  message: string;
  file?: string | null;
  line?: number | null;
}

/** The reply is {value, revision}: null and 0 if there is none. Revisions are below 2^53, and in no order. */
export interface Get {
  v: 1;
  op: "get" | "swap" | "inject" | "count" | "sum" | "counted";
  hook: string;
  eventId: string;
  now: number;
  session?: string;
  key: string;
  revision?: number;
  waitMs?: number;
}

export interface HandlerSpec {
  hook: string;
  name: string;
  priority?: number;
  tools?: Array<string> | null;
  timeoutMs?: number | null;
  onError?: "reject" | "warn" | "log";
  onFailure?: "block" | "skip" | null;
}

/** Worker to service, each second. A reply with `known: false` asks it to register again. */
export interface Heartbeat {
  v: 1;
  replica: string;
  revision: string;
  leaving?: boolean;
  problem?: string;
}

export interface HeartbeatEvent {
  heartbeatName?: string | null;
  [field: string]: unknown;
}

export interface HostContext {
  agentId?: string | null;
  sessionKey?: string | null;
  sessionId?: string | null;
  runId?: string | null;
  jobId?: string | null;
  channelId?: string | number | null;
  senderId?: string | number | null;
  requester?: Record<string, unknown> | null;
  workspaceDir?: string | null;
  cwd?: string | null;
  cwdUnknown?: boolean | null;
  host?: string | null;
  verifiedHost?: string | null;
  [field: string]: unknown;
}

export interface InboundClaimResult {
  handled?: boolean | null;
  reply?: Record<string, unknown> | null;
}

export interface InboundMessage {
  content?: string | null;
  channel?: string | null;
  senderId?: string | number | null;
  metadata?: Record<string, unknown> | null;
  [field: string]: unknown;
}

/** Queues text for the session's next turn. The reply is {enqueued}, with a `reason` if that is false. */
export interface Inject {
  v: 1;
  op: "get" | "swap" | "inject" | "count" | "sum" | "counted";
  hook: string;
  eventId: string;
  now: number;
  session?: string;
  text: string;
  idempotencyKey?: string;
  ttlMs?: number;
  placement?: "prepend_context" | "append_context";
}

export interface Install {
  targetType?: string | null;
  targetName?: string | null;
  sourcePath?: string | null;
  builtinScan?: Record<string, unknown> | null;
  [field: string]: unknown;
}

export interface InstallResult {
  block?: boolean | null;
  blockReason?: string | null;
  findings?: Array<Finding> | null;
}

export interface Lifecycle {
  reason?: string | null;
  port?: number | null;
  [field: string]: unknown;
}

export interface LlmInput {
  provider?: string | null;
  model?: string | null;
  durationMs?: number | null;
  outcome?: string | null;
  systemPrompt?: string | null;
  prompt?: string | null;
  historyMessages?: Array<unknown> | null;
  [field: string]: unknown;
}

export interface LlmOutput {
  provider?: string | null;
  model?: string | null;
  durationMs?: number | null;
  outcome?: string | null;
  assistantTexts?: Array<string> | null;
  usage?: Record<string, unknown> | null;
  [field: string]: unknown;
}

export interface Manifest {
  name: string;
  version?: string;
  handlers: Array<HandlerSpec>;
}

export interface MessageSendingResult {
  content?: string | null;
  cancel?: boolean | null;
  cancelReason?: string | null;
  metadata?: Record<string, unknown> | null;
}

export interface MessageSent {
  content?: string | null;
  to?: string | number | null;
  success?: boolean | null;
  error?: string | null;
  [field: string]: unknown;
}

export interface MessageWrite {
  message: Record<string, unknown>;
  [field: string]: unknown;
}

export interface MessageWriteResult {
  block?: boolean | null;
  blockReason?: string | null;
  message?: Record<string, unknown> | null;
}

export interface ModelCall {
  provider?: string | null;
  model?: string | null;
  durationMs?: number | null;
  outcome?: string | null;
  [field: string]: unknown;
}

export interface ModelResult {
  modelOverride?: string | null;
  providerOverride?: string | null;
}

export interface OutboundMessage {
  content: string;
  to?: string | number | null;
  metadata?: Record<string, unknown> | null;
  [field: string]: unknown;
}

/** Counts nothing. The reply is {counted}: whether any other event stands in the window of that count. */
export interface PeekCount {
  v: 1;
  op: "get" | "swap" | "inject" | "count" | "sum" | "counted";
  hook: string;
  eventId: string;
  now: number;
  session?: string;
  key: string;
  windowMs: number;
}

export interface Prompt {
  prompt?: string | null;
  messages?: Array<unknown> | null;
  [field: string]: unknown;
}

export interface PromptResult {
  prependContext?: string | null;
  appendContext?: string | null;
  systemPrompt?: string | null;
  prependSystemContext?: string | null;
  appendSystemContext?: string | null;
  toolsAllow?: Array<string> | null;
}

/** Worker to service. The reply holds the `revision`, and `secretVariables` and `personalData` not to print. */
export interface Registration {
  v: 1;
  replica: string;
  manifest: Record<string, unknown>;
  ageMs?: number;
  dryRun?: boolean;
}

export interface ReplyDispatch {
  ctx?: Record<string, unknown> | null;
  sendPolicy?: string | null;
  [field: string]: unknown;
}

export interface ReplyDispatchResult {
  handled?: boolean | null;
  queuedFinal?: boolean | null;
  counts?: Record<string, number> | null;
}

export interface ReplyPayload {
  payload: Record<string, unknown>;
  kind?: string | null;
  channel?: string | null;
  [field: string]: unknown;
}

export interface ReplyPayloadResult {
  payload?: Record<string, unknown> | null;
  cancel?: boolean | null;
  reason?: string | null;
}

export interface Report {
  id: string;
  token: string;
  decision: "allow-once" | "allow-always" | "deny" | "timeout" | "cancelled";
  by?: string | null;
  claim?: string;
}

export interface Retry {
  instruction: string;
  idempotencyKey?: string | null;
  maxAttempts?: number | null;
}

export interface Session {
  sessionId?: string | null;
  sessionKey?: string | null;
  reason?: string | null;
  messageCount?: number | null;
  [field: string]: unknown;
}

export interface Skill {
  action?: string | null;
  proposal?: Record<string, unknown> | null;
  [field: string]: unknown;
}

export interface SpawningResult {
  status: "ok" | "error";
  error?: string | null;
  threadBindingReady?: boolean | null;
  deliveryOrigin?: Record<string, unknown> | null;
}

export interface Step {
  plugin: string;
  handler: string;
  tier: number;
  status: "pass" | "result" | "rewrite" | "superseded" | "block" | "cancel" | "ask" | "handled" | "warn" | "log" | "timeout" | "error" | "malformed" | "overloaded" | "unavailable" | "denied" | "limit";
  ms: number;
  endMs: number;
  detail?: string | null;
}

export interface Subagent {
  childSessionKey?: string | null;
  runId?: string | null;
  outcome?: string | null;
  [field: string]: unknown;
}

/** Adds this event's decimal amount, once, unless the window would then hold more than `most`. The reply is {retryMs}: 0 if it was added. If not, it has the amount that is `left` too. */
export interface Sum {
  v: 1;
  op: "get" | "swap" | "inject" | "count" | "sum" | "counted";
  hook: string;
  eventId: string;
  now: number;
  session?: string;
  key: string;
  amount: string;
  most: string;
  windowMs: number;
}

/** Writes only over `revision`; null removes. The reply is {swapped, value, revision}, as they now stand. */
export interface Swap {
  v: 1;
  op: "get" | "swap" | "inject" | "count" | "sum" | "counted";
  hook: string;
  eventId: string;
  now: number;
  session?: string;
  key: string;
  value: unknown;
  revision: number;
}

export interface ToolCall {
  toolName: string;
  params: Record<string, unknown>;
  toolCallId?: string | null;
  derivedPaths?: Array<string> | null;
  resolvedPaths?: Record<string, string> | null;
  linkedPaths?: Record<string, Array<string>> | null;
  [field: string]: unknown;
}

export interface ToolCallResult {
  block?: boolean | null;
  blockReason?: string | null;
  params?: Record<string, unknown> | null;
  requireApproval?: ApprovalRequest | null;
}

export interface ToolOutcome {
  toolName: string;
  params: Record<string, unknown>;
  toolCallId?: string | null;
  derivedPaths?: Array<string> | null;
  resolvedPaths?: Record<string, string> | null;
  linkedPaths?: Record<string, Array<string>> | null;
  result?: unknown;
  error?: string | null;
  durationMs?: number | null;
  failed?: boolean | null;
  [field: string]: unknown;
}

export interface ToolResult {
  message: Record<string, unknown>;
  toolName?: string | null;
  toolCallId?: string | null;
  [field: string]: unknown;
}

export interface Transcript {
  messages?: Array<unknown> | null;
  messageCount?: number | null;
  tokenCount?: number | null;
  reason?: string | null;
  [field: string]: unknown;
}

export interface TurnPrepare {
  prompt?: string | null;
  messages?: Array<unknown> | null;
  queuedInjections?: Array<Record<string, unknown>>;
  [field: string]: unknown;
}

export interface Verdict {
  id: string;
  hook: string;
  outcome: "allow" | "block" | "cancel" | "ask" | "handled";
  reason: string | null;
  result: Record<string, unknown>;
  warnings: Array<string>;
  steps: Array<Step>;
  approval?: Record<string, unknown> | null;
}

export interface Wait {
  id: string;
  token: string;
  attended?: boolean;
  deadlineMs?: number;
  waitMs?: number;
}

export interface Wanted {
  name: string;
  budgetMs: number;
}

export interface Hooks {
  before_model_resolve: { event: Prompt; result: ModelResult };
  agent_turn_prepare: { event: TurnPrepare; result: ContextResult };
  before_prompt_build: { event: Prompt; result: PromptResult };
  before_agent_start: { event: Prompt; result: AgentStartResult };
  before_agent_run: { event: AgentRun; result: AgentRunResult };
  before_agent_reply: { event: AgentReply; result: AgentReplyResult };
  before_agent_finalize: { event: AgentFinalize; result: FinalizeResult };
  agent_end: { event: AgentEnd; result: unknown };
  heartbeat_prompt_contribution: { event: HeartbeatEvent; result: ContextResult };
  model_call_started: { event: ModelCall; result: unknown };
  model_call_ended: { event: ModelCall; result: unknown };
  llm_input: { event: LlmInput; result: unknown };
  llm_output: { event: LlmOutput; result: unknown };
  before_tool_call: { event: ToolCall; result: ToolCallResult };
  after_tool_call: { event: ToolOutcome; result: unknown };
  resolve_exec_env: { event: ExecEnv; result: ExecEnvResult };
  tool_result_persist: { event: ToolResult; result: MessageWriteResult };
  before_message_write: { event: MessageWrite; result: MessageWriteResult };
  inbound_claim: { event: InboundMessage; result: InboundClaimResult };
  channel_pairing_requested: { event: InboundMessage; result: unknown };
  message_received: { event: InboundMessage; result: unknown };
  message_sending: { event: OutboundMessage; result: MessageSendingResult };
  reply_payload_sending: { event: ReplyPayload; result: ReplyPayloadResult };
  message_sent: { event: MessageSent; result: unknown };
  before_dispatch: { event: InboundMessage; result: DispatchResult };
  reply_dispatch: { event: ReplyDispatch; result: ReplyDispatchResult };
  session_start: { event: Session; result: unknown };
  session_end: { event: Session; result: unknown };
  before_compaction: { event: Transcript; result: unknown };
  after_compaction: { event: Transcript; result: unknown };
  before_reset: { event: Transcript; result: unknown };
  subagent_spawning: { event: Subagent; result: SpawningResult };
  subagent_delivery_target: { event: Subagent; result: DeliveryTargetResult };
  subagent_spawned: { event: Subagent; result: unknown };
  subagent_progress: { event: Subagent; result: unknown };
  subagent_ended: { event: Subagent; result: unknown };
  gateway_start: { event: Lifecycle; result: unknown };
  gateway_stop: { event: Lifecycle; result: unknown };
  cron_reconciled: { event: Lifecycle; result: unknown };
  cron_changed: { event: CronChange; result: unknown };
  before_install: { event: Install; result: InstallResult };
  skill_proposal_evaluate: { event: Skill; result: EvaluationResult };
  skill_proposal_changed: { event: Skill; result: unknown };
  skill_changed: { event: Skill; result: unknown };
}

export const KINDS = {
  "before_model_resolve": "modify",
  "agent_turn_prepare": "modify",
  "before_prompt_build": "modify",
  "before_agent_start": "modify",
  "before_agent_run": "guard",
  "before_agent_reply": "claim",
  "before_agent_finalize": "modify",
  "agent_end": "observe",
  "heartbeat_prompt_contribution": "modify",
  "model_call_started": "observe",
  "model_call_ended": "observe",
  "llm_input": "observe",
  "llm_output": "observe",
  "before_tool_call": "guard",
  "after_tool_call": "observe",
  "resolve_exec_env": "modify",
  "tool_result_persist": "guard",
  "before_message_write": "guard",
  "inbound_claim": "claim",
  "channel_pairing_requested": "observe",
  "message_received": "observe",
  "message_sending": "guard",
  "reply_payload_sending": "guard",
  "message_sent": "observe",
  "before_dispatch": "claim",
  "reply_dispatch": "claim",
  "session_start": "observe",
  "session_end": "observe",
  "before_compaction": "observe",
  "after_compaction": "observe",
  "before_reset": "observe",
  "subagent_spawning": "modify",
  "subagent_delivery_target": "modify",
  "subagent_spawned": "observe",
  "subagent_progress": "observe",
  "subagent_ended": "observe",
  "gateway_start": "observe",
  "gateway_stop": "observe",
  "cron_reconciled": "observe",
  "cron_changed": "observe",
  "before_install": "guard",
  "skill_proposal_evaluate": "evaluate",
  "skill_proposal_changed": "observe",
  "skill_changed": "observe"
} as const;
