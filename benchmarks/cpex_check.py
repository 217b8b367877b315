from cpex.framework import Plugin, PluginViolation
from cpex.framework.hooks.tools import ToolPreInvokeResult

from benchmarks.timing import is_stale

STALE = {"reason": "stale", "description": "the date is more than a year off", "code": "STALE"}


class Year(Plugin):
    async def tool_pre_invoke(self, payload, context):
        stale = is_stale(payload.args["fields"]["date"])
        return ToolPreInvokeResult(continue_processing=not stale, violation=PluginViolation(**STALE) if stale else None)
