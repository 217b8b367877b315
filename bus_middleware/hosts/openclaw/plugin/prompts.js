// The prompt of `before_agent_run` holds what plugins have added, such as recalled memories. An earlier one does not.

const MAX_RUNS = 100;

/** By run, for all copies of the plugin. */
const messages = (globalThis[Symbol.for("busmw.prompts.1")] ??= new Map());

/** Gives `before_agent_run` a `currentUserMessage`, which is empty if that earlier hook did not come. */
export function withUserMessage(hook, event, { runId }) {
  if (hook === "before_prompt_build" && runId) {
    messages.set(runId, event.currentUserMessage ?? event.prompt);
    if (messages.size > MAX_RUNS) messages.delete(messages.keys().next().value);
  }
  if (hook !== "before_agent_run") return event;
  const currentUserMessage = messages.get(runId) ?? "";
  messages.delete(runId);
  return { currentUserMessage, ...event };
}
