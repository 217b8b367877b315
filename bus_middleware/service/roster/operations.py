"""The operator's view of the roster, and the operator's switches."""

from typing import TYPE_CHECKING, Literal

from typing_extensions import TypedDict

from bus_middleware.errors import RequestError, did_you_mean
from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.hooks.model import Json, Token
from bus_middleware.protocol import wire
from bus_middleware.protocol.roster import POLICY_PLUGIN, Overrides
from bus_middleware.service.roster.keeper import RosterKeeper
from bus_middleware.service.roster.stored import StoredRoster

if TYPE_CHECKING:
    from bus_middleware.service.app import Service


class Switch(TypedDict):
    name: Token
    action: Literal["enable", "disable", "remove"]


def describe(roster: RosterKeeper) -> list[Json]:
    stored, overrides = roster.stored, roster.stored.overrides
    plugins = []
    for name in sorted({*stored.plugins, *roster.missing, *stored.disabled}):
        revisions = [revision.manifest for revision in stored.plugins.get(name, ())]
        manifest = revisions.pop() if revisions else None
        replicas = roster.live.get(manifest.revision, {}) if manifest else {}
        specs = manifest.handlers if manifest else []
        problems = [seen.problem for seen in replicas.values()] + [overrides.denial(name, spec) for spec in specs]
        state = "live" if replicas else "down"
        plugins.append(
            {
                "name": name,
                "state": "disabled" if name in stored.disabled else "missing" if name in roster.missing else state,
                "revision": manifest and manifest.revision,
                "olderRevisions": [older.revision for older in revisions],
                "replicas": len(replicas),
                "required": name == POLICY_PLUGIN or overrides.entry(name).required,
                "problems": list(dict.fromkeys(filter(None, problems))),
                "handlers": [
                    spec.wire()
                    | {
                        "timeoutMs": overrides.budget_ms(name, spec),
                        "onFailure": spec.on_failure or HOOKS[spec.hook].on_failure,
                    }
                    for spec in specs
                ],
            }
        )
    return plugins


def problems(plugins: list[Json]) -> list[str]:
    lines = []
    for plugin in plugins:
        name = plugin["name"]
        if plugin["state"] == "missing":
            lines.append(f"{name} is required and has not registered, so guarded actions are refused: start its worker")
        elif plugin["state"] == "down" and plugin["handlers"]:
            lines.append(f"{name} has no live replica: start its worker, or run `busmw plugins remove {name}`")
        lines += [f"{name}: {problem}" for problem in plugin["problems"]]
    return lines


async def switch(service: "Service", body: Json) -> Json:
    request = wire.validate(Switch, body)
    name, action = request["name"], request["action"]

    def rule(stored: StoredRoster) -> StoredRoster:
        known = {*stored.plugins, *stored.disabled, *service.roster.missing}
        if name not in known:
            raise RequestError(f"no plugin named {name} is on the roster{did_you_mean(name, known)}")
        if action != "remove":
            return stored.switch(name, on=action == "enable")
        if name == POLICY_PLUGIN and service.policy is None:
            stored = stored.override(Overrides())
        return stored.remove(name, service.roster.live)

    if action == "remove":
        await service.roster.probe_replicas(name)
    await service.roster.change(rule)
    return {"name": name, "action": action}
