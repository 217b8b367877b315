"""Seeded random sets of handlers, with answers that are valid for each hook."""

from random import Random

from bus_middleware.hooks.catalog import HOOKS

PLUGINS = ("p", "q", "r")
THREADED = ("reply_payload_sending", "tool_result_persist", "before_message_write")

_TEXT = ["one", "two", "three", ""]
_REASON = ["because", "since"]
_FLAG = [True, False, False]
_CONTEXT = {"prependContext": _TEXT, "appendContext": _TEXT}
_MODEL = {"modelOverride": _TEXT, "providerOverride": _TEXT}
_TOOLS = [[], ["*"], ["read"], ["read", "write"], ["write", "exec"], ["web_*"], ["web_fetch", "read"], ["group:fs"]]
_PROMPT = _CONTEXT | dict.fromkeys(["systemPrompt", "prependSystemContext", "appendSystemContext"], _TEXT)
_BLOCK = {"block": _FLAG, "blockReason": _REASON}
_CLAIM = {"handled": _FLAG, "reply": [{"text": "a"}, {"text": "b"}]}
_FINDINGS = [[], *([{"ruleId": rule, "severity": "warn", "message": "m"}] for rule in "ab")]
_APPROVALS = [
    {"title": title, "description": "d", "severity": "info", "timeoutMs": 9, "timeoutBehavior": "deny"}
    for title in "ab"
]
_RETRIES = [{"instruction": " again "}, {"instruction": "redo", "maxAttempts": 2}, {"instruction": " "}]

FIELDS = {
    "before_model_resolve": _MODEL,
    "agent_turn_prepare": _CONTEXT,
    "heartbeat_prompt_contribution": _CONTEXT,
    "before_prompt_build": _PROMPT | {"toolsAllow": _TOOLS},
    "before_agent_start": _MODEL | _PROMPT,
    "before_agent_reply": _CLAIM | {"reason": _REASON},
    "before_agent_finalize": {
        "action": ["continue", "revise", "revise", "finalize"],
        "reason": _TEXT,
        "retry": _RETRIES,
    },
    "before_tool_call": _BLOCK | {"params": [{"a": 0}, {"a": 1}, {"b": 2}, {}], "requireApproval": _APPROVALS},
    "resolve_exec_env": {"A": _TEXT, "B": _TEXT},
    "tool_result_persist": {"block": _FLAG},
    "before_message_write": _BLOCK,
    "inbound_claim": _CLAIM,
    "message_sending": {"content": _TEXT, "cancel": _FLAG, "cancelReason": _REASON, "metadata": [{"a": 1}, {"b": 2}]},
    "reply_payload_sending": {"cancel": _FLAG, "reason": _REASON},
    "before_dispatch": {"handled": _FLAG, "text": _TEXT},
    "reply_dispatch": {"handled": _FLAG, "queuedFinal": _FLAG, "counts": [{"final": 1}]},
    "subagent_spawning": {"status": ["ok", "error"]},
    "subagent_delivery_target": {"origin": [{"to": "a"}, {"to": "b"}, {}]},
    "before_install": _BLOCK | {"findings": _FINDINGS},
    "skill_proposal_evaluate": {"decision": ["pass", "revise", "block"], "summary": _TEXT, "findings": _FINDINGS},
}
_GATES = [{"outcome": "pass"}] * 4 + [{}, {"outcome": "block"}]
_GATES += [{"outcome": "block", "reason": "r"}, {"outcome": "block", "reason": "s", "message": "m", "category": "c"}]

EVENT = {"toolName": "write", "params": {"a": 0}, "content": "one", "payload": {"text": "x"}, "message": {"text": "x"}}


def _answer(random, hook):
    if HOOKS[hook].kind == "observe":
        return {"block": True}  # to be ignored
    if hook == "before_agent_run":
        return random.choice(_GATES)
    return {field: random.choice(values) for field, values in FIELDS[hook].items() if random.random() < 0.45}


def cases(hook):
    random = Random(hook)
    for _ in range(20 if HOOKS[hook].kind == "observe" else 600):
        # Sorted by plugin, the order of registration is the roster's.
        plugins = sorted(random.choices(PLUGINS, k=random.randint(0, 4)))
        handlers = [
            {
                "plugin": plugin,
                "priority": random.choice([-5, 0, 0, 10]),
                "answer": _answer(random, hook) if random.random() < 0.85 else None,
                "fails": random.random() < 0.06,
                "appends": HOOKS[hook].rewrites if hook in THREADED and random.random() < 0.5 else None,
            }
            for plugin in plugins
        ]
        yield {"hook": hook, "event": EVENT, "handlers": handlers}
