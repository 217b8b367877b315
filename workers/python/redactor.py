"""A redactor: takes e-mail addresses out of outgoing messages and web searches.

    busmw worker redactor.py

Returning the value unchanged is no rewrite, so a redactor need not ask whether it found anything.
"""

import re

from bus_middleware import Plugin

# The bounds keep the search linear on long text.
EMAIL = re.compile(r"[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}")

plugin = Plugin("redactor")


def redact(value):
    if isinstance(value, str):
        return EMAIL.sub("[e-mail]", value) if "@" in value else value
    if isinstance(value, list):
        return [redact(item) for item in value]
    if isinstance(value, dict):
        return {key: redact(item) for key, item in value.items()}
    return value


# The high priority means that other handlers see only what is left.
@plugin.on("message_sending", priority=100)
async def message(event, ctx):
    return {"content": redact(event.content)}


@plugin.on("before_tool_call", tools=["web_search"], priority=100)
async def search(event, ctx):
    return {"params": redact(event.params)}
