/** The little that the guard reads of `ai`'s types, so that the package builds and loads without it. */

import type { Json } from "../host/verdict.js";

export type Part = Json & { type: string };

export interface Message {
  role: string;
  content: string | Part[];
}

export interface ToolCall {
  toolName: string;
  toolCallId: string;
  input: unknown;
}

export interface ToolOptions {
  toolCallId: string;
  messages: Message[];
  abortSignal?: AbortSignal;
}

export interface Tool extends Json {
  execute?: (input: unknown, options: ToolOptions) => unknown;
}

export interface ApprovalQuestion {
  toolCall: ToolCall;
  tools?: Record<string, Tool>;
  toolsContext: Json;
  runtimeContext: unknown;
  messages: Message[];
}

export interface ApprovalStatus {
  type: "not-applicable" | "approved" | "denied" | "user-approval";
  reason?: string;
}

export interface Step {
  model: Json;
  stepNumber: number;
  initialMessages: Message[];
  experimental_steeringMessages?: Message[];
  toolsContext: Json;
}
