"""Prints docs/hooks.md from the catalog."""

from bus_middleware.hooks.catalog import HOOKS

print("""# Hooks

<!-- Generated: python scripts/hooks_doc.py > docs/hooks.md -->

| Kind | Handlers |
|---|---|
| guard | can refuse the action, and most can rewrite it. A failure refuses. |
| modify | return fields, which are merged. A failure is skipped. |
| claim | are asked in turn until one returns `handled: true`. |
| evaluate | all answer, and each answer is listed. |
| observe | are told afterwards, at least once. The host does not wait. |

Event fields that are not listed pass through; those in bold are required. A result may have only the listed fields.
The operator grants a permission under `plugins.entries.<plugin>.hooks` in the [policy](policy.md):
`allowConversationAccess` is off by default and `allowPromptInjection` on. Conversation fields are never in the log.

Where several handlers set one field, texts named `*Context` are joined, `findings` are gathered, `toolsAllow` is
intersected, and otherwise the first wins. On `resolve_exec_env` the last wins for each variable. On
`before_agent_finalize`, `finalize` beats `revise`, which beats `continue`.

| Hook | Kind | Event | Result | Needs | Conversation fields |
|---|---|---|---|---|---|""")
for hook in HOOKS.values():
    event = [f"**{f.alias}**" if f.is_required() else f.alias for f in hook.event.model_fields.values()]
    result = [f.alias for f in hook.result.model_fields.values()] or ["any variable"] if hook.result else []
    cells = (f"`{hook.name}`", hook.kind, *map(", ".join, (event, result, hook.needs, hook.conversation)))
    print(f"| {' | '.join(cells)} |")
