"""Prints the OpenClaw plugin's catalog.js from the catalog."""

import json
from collections.abc import Callable

from bus_middleware.hooks.catalog import HOOKS, Hook
from bus_middleware.hosts.own_verdicts import unchecked
from bus_middleware.tools.links import UNSTABLE_REWRITE


def names(wanted: Callable[[Hook], bool]) -> list[str]:
    return [name for name, hook in HOOKS.items() if wanted(hook)]


refusals = {
    name: {"field": no.field, "value": no.value, "reason": no.reason}
    for name, hook in HOOKS.items()
    if (no := hook.refusal)
}
constants = {
    "HOOKS": list(HOOKS),
    "GUARDING": names(lambda hook: hook.guarding),
    "OBSERVING": names(lambda hook: hook.kind == "observe"),
    "SYNCHRONOUS": names(lambda hook: hook.in_openclaw == "synchronous"),
    "OUTGOING": names(lambda hook: hook.in_openclaw == "outgoing"),
    "RETIRED": names(lambda hook: hook.in_openclaw == "retired"),
    "REFUSALS": refusals,
    "UNSTABLE_REWRITE": UNSTABLE_REWRITE,
}

print("// Generated from hooks/catalog.py by `make generated`. Do not edit.\n")
for name, value in constants.items():
    print(f"export const {name} = {json.dumps(value, indent=2)};")
print(f"export const outageReason = (why) => `{unchecked('', '${why}')['reason'].replace('`', chr(92) + '`')}`;")
