"""A trial is a plugin under a name of its own, so it shares no subject, state or setting with the live one."""

from bus_middleware.protocol.digest import digest

MARK = "--trial-"
MAX_TRIALS = 64
"""On the roster at once. Each is a call more for every event that it wants."""


def trial_name(plugin: str, trial_id: str) -> str:
    """A name that leaves no room for the rest in a token's 64 characters is shortened, and ends with its digest."""
    room = 64 - len(MARK + trial_id)
    return (plugin if len(plugin) <= room else plugin[: room - 6] + digest(plugin)[:6]) + MARK + trial_id


def is_trial(plugin: str) -> bool:
    return MARK in plugin
