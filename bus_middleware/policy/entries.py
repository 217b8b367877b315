"""The validators that a policy declares, in either of its two forms, as one list."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bus_middleware.errors import WrongTypeError, did_you_mean
from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.results import map_free_text
from bus_middleware.policy.model import Settings, ToolHooks, ValidatorEntry, parse
from bus_middleware.policy.parts import Inclusion, Part, blaming
from bus_middleware.protocol.roster import OnError
from bus_middleware.validators import BUILT_INS, built_in
from bus_middleware.validators.base import Check, Site, Validator
from bus_middleware.validators.places import absolute, within
from bus_middleware.validators.tools import ToolTable
from bus_middleware.worker.context import Context

if TYPE_CHECKING:
    from bus_middleware.validators.scripts.runner import Script

SCRIPT_ENDINGS = (".js", ".cjs", ".mjs", ".py")
SCRIPT_HOOKS = {"before": "before_tool_call", "after": "after_tool_call"}


@dataclass(frozen=True)
class ScriptUse:
    path: Path
    options: Json | None = None


@dataclass(frozen=True)
class Entry:
    """One validator on one hook."""

    key: str
    """Where the file declares it, for errors."""
    name: str
    site: Site
    use: Validator | ScriptUse
    tools: list[str] | None
    priority: int
    settings: Settings
    scope: Inclusion

    @property
    def files(self) -> list[Path]:
        if isinstance(self.use, ScriptUse):
            return [self.use.path]
        file = getattr(self.use, "file", None)
        return [self.site.file(file)] if file else []

    @property
    def on_error(self) -> OnError:
        return self.scope.softened(self.settings.on_error)

    def handler(self, scripts: "dict[Path, Script]") -> Check:
        if isinstance(self.use, ScriptUse):
            from bus_middleware.validators.scripts.contract import script_handler

            shadow = self.on_error == "log"
            check = script_handler(scripts[self.use.path], self.site, self.use.options, shadow=shadow)
        else:
            with blaming(f"{self.key}.with"):
                check = self.use.handler(self.site)
        conditions, hook = self.conditions(), HOOKS[self.site.hook]
        lift = f" To make its refusals warnings, set `onError: warn` in {self.key.removesuffix('.before')}."
        lift = lift if self.on_error == "reject" else ""

        async def handle(event: Any, ctx: Context) -> Json | None:
            try:
                if conditions and not all(holds(event, ctx) for holds in conditions):
                    return None
                result = await check(event, ctx)
            except WrongTypeError as error:
                if hook.refusal is None:
                    raise
                result = hook.refusal.result(f"{self.site.name}: {error}")
            if result and not ctx.note and hook.refusal and result.get(hook.refusal.field):
                ctx.note = f"Rule {self.name}.{lift}"
            if not result:
                return result
            said = {key: value for key, value in result.items() if key != hook.rewrites}
            return result | map_free_text(said, partial(ctx.mask, for_approver="requireApproval" in said))

        return handle

    def conditions(self) -> list[Callable[[Any, Context], bool]]:
        """The outermost comes first, so that no other is tried on a call that it leaves out."""
        conditions = [_in_workspace(self.scope.workspace)] if self.scope.workspace else []
        for key, source in (*self.scope.conditions, (self.key, self.settings.when)):
            if source is not None:
                from bus_middleware.validators.cel import Condition

                with blaming(key):
                    conditions.append(Condition("when", source))
        return conditions


def _in_workspace(folder: str) -> Callable[[Any, Context], bool]:
    def holds(_: Any, ctx: Context) -> bool:
        workspace = ctx.workspace_dir or ctx.cwd
        return bool(workspace) and any(within(path, folder) for path in _spellings(workspace, ctx.session_key))

    return holds


@lru_cache(1024)
def _spellings(workspace: str, session: str | None) -> tuple[str, str]:
    """Links are followed once for each session."""
    return absolute(workspace, "/"), os.path.realpath(workspace)


def entries(part: Part) -> list[Entry]:
    """Raises ValueError with the key at fault."""
    file, scope = part.file, part.scope
    found: list[Entry] = []
    place = Site(
        "", "", part.path.parent, ToolTable(scope.tools), file.protect, scope.origin, scope.prefix, scope.source
    )
    for name, declared in file.validators.items():
        found += _long_form(name, declared, place, scope)
    for glob, hooks in file.tool_validation_hooks.items():
        found += _short_form(glob, hooks, place, scope)
    return found


def _long_form(name: str, declared: ValidatorEntry, place: Site, scope: Inclusion) -> Iterator[Entry]:
    key, name = f"{scope.origin}validators.{name}", scope.prefix + name
    use: Validator | ScriptUse
    if declared.use in BUILT_INS:
        use = parse(built_in(declared.use), declared.options or {}, f"{key}.with")
        default, possible, priority = use.default_hooks, use.possible_hooks, use.default_priority
    elif declared.use.endswith(SCRIPT_ENDINGS):
        with blaming(key):
            use = ScriptUse(place.file(declared.use), declared.options)
        default, possible, priority = (SCRIPT_HOOKS["before"],), tuple(SCRIPT_HOOKS.values()), 0
    else:
        hint = did_you_mean(declared.use, BUILT_INS) or f" (built-ins: {', '.join(BUILT_INS)})"
        raise ValueError(
            f"{key}.use: {declared.use!r:.100} is neither a built-in nor a .js, .cjs, .mjs or .py file{hint}"
        )

    if isinstance(use, Validator) and use.names_its_tools and (declared.tools or declared.hooks):
        raise ValueError(f"{key}: {declared.use} takes no tools or hooks; name the tools under with")
    hooks = declared.hooks or [hook for hook in default if HOOKS[hook].has_tool or not declared.tools]
    for hook in hooks:
        if hook not in possible:
            hint = "" if hook in HOOKS else did_you_mean(hook, possible)
            raise ValueError(
                f"{key}.hooks: cannot run on {hook!r:.100}{hint or f''' (only on {', '.join(possible)})'''}"
            )
    if declared.tools and not any(HOOKS[hook].has_tool for hook in hooks):
        raise ValueError(f"{key}.tools: the events of these hooks name no tool")
    if declared.priority is not None:
        priority = declared.priority
    for hook in dict.fromkeys(hooks):
        tools = declared.tools if HOOKS[hook].has_tool else None
        yield Entry(key, name, replace(place, name=name, hook=hook), use, tools, priority, declared, scope)


def _short_form(glob: str, declared: ToolHooks, place: Site, scope: Inclusion) -> Iterator[Entry]:
    key = f"{scope.origin}toolValidationHooks.{glob}"
    if not (declared.before or declared.after):
        raise ValueError(f"{key}: checks nothing; name a script under before or after")
    for stage, hook in SCRIPT_HOOKS.items():
        seen = Counter[str]()
        for position, script in enumerate(getattr(declared, stage) or ()):
            if not script.endswith(SCRIPT_ENDINGS):
                raise ValueError(f"{key}.{stage}: {script!r:.100} is not a .js, .cjs, .mjs or .py file")
            with blaming(key):
                path = place.file(script)
            seen[path.name] += 1
            name = f"{scope.prefix}{glob}:{path.name}" + (f"#{seen[path.name]}" if seen[path.name] > 1 else "")
            site, priority = (
                replace(place, name=scope.prefix + path.name, hook=hook),
                (declared.priority or 0) - position,
            )
            yield Entry(f"{key}.{stage}", name, site, ScriptUse(path), [glob], priority, declared, scope)
