"""The worker that `make bench` measures: five date checks in one tier."""

from bus_middleware import Plugin

YEAR_MS = 365 * 86_400_000

plugin = Plugin("bench")


async def date(event, ctx):
    value = event.params.get("fields", {}).get("date")
    if isinstance(value, int | float) and abs(value - ctx.now.timestamp() * 1000) > YEAR_MS:
        return {"block": True, "blockReason": "fields.date is more than a year from now"}
    return None


for number in range(5):
    plugin.on("before_tool_call", name=f"date{number}")(date)
