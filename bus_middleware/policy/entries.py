"""The validators that a policy declares, in either of its two forms, as one list."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bus_middleware.errors import WrongTypeError, did_you_mean
from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.hooks.model import Json
from bus_middleware.policy.model import PolicyFile, Settings, ToolHooks, ValidatorEntry, parse
from bus_middleware.validators import BUILT_INS, built_in
from bus_middleware.validators.base import Check, Site, Validator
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

    @property
    def files(self) -> list[Path]:
        if isinstance(self.use, ScriptUse):
            return [self.use.path]
        file = getattr(self.use, "file", None)
        return [self.site.folder / file] if file else []

    def handler(self, scripts: "dict[Path, Script]") -> Check:
        if isinstance(self.use, ScriptUse):
            from bus_middleware.validators.scripts.contract import script_handler

            shadow = self.settings.on_error == "log"
            check = script_handler(scripts[self.use.path], self.site, self.use.options, shadow=shadow)
        else:
            with blaming(f"{self.key}.with"):
                check = self.use.handler(self.site)
        applies, hook = self.condition(), HOOKS[self.site.hook]
        lift = f"`onError: warn` in {self.key.removesuffix('.before')}"

        async def handle(event: Any, ctx: Context) -> Json | None:
            try:
                result = await check(event, ctx) if applies is None or applies(event, ctx) else None
            except WrongTypeError as error:
                if hook.refusal is None:
                    raise
                result = hook.refusal.result(f"{self.site.name}: {error}")
            if result and not ctx.note and hook.refusal and result.get(hook.refusal.field):
                ctx.note = f"Rule {self.name}. To make its refusals warnings, set {lift}."
            return result and {
                key: value if key == hook.rewrites else ctx.mask(value, for_approver=key == "requireApproval")
                for key, value in result.items()
            }

        return handle

    def condition(self) -> Callable[[Any, Context], bool] | None:
        if self.settings.when is None:
            return None
        from bus_middleware.validators.cel import Condition

        with blaming(self.key):
            return Condition("when", self.settings.when)


@contextmanager
def blaming(key: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None


def entries(file: PolicyFile, folder: Path) -> list[Entry]:
    """Raises ValueError with the key at fault."""
    with blaming("tools"):
        table = ToolTable(file.tools)
    found: list[Entry] = []
    place = Site("", "", folder, table, file.protect)
    for name, declared in file.validators.items():
        found += _long_form(name, declared, place)
    for glob, hooks in file.tool_validation_hooks.items():
        found += _short_form(glob, hooks, place)
    return found


def _long_form(name: str, declared: ValidatorEntry, place: Site) -> Iterator[Entry]:
    key = f"validators.{name}"
    use: Validator | ScriptUse
    if declared.use in BUILT_INS:
        use = parse(built_in(declared.use), declared.options or {}, f"{key}.with")
        default, possible, priority = use.default_hooks, use.possible_hooks, use.default_priority
    elif declared.use.endswith(SCRIPT_ENDINGS):
        use = ScriptUse(_locate(declared.use, place.folder), declared.options)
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
        yield Entry(key, name, replace(place, name=name, hook=hook), use, tools, priority, declared)


def _short_form(glob: str, declared: ToolHooks, place: Site) -> Iterator[Entry]:
    key = f"toolValidationHooks.{glob}"
    if not (declared.before or declared.after):
        raise ValueError(f"{key}: checks nothing; name a script under before or after")
    for stage, hook in SCRIPT_HOOKS.items():
        seen = Counter[str]()
        for position, script in enumerate(getattr(declared, stage) or ()):
            if not script.endswith(SCRIPT_ENDINGS):
                raise ValueError(f"{key}.{stage}: {script!r:.100} is not a .js, .cjs, .mjs or .py file")
            path = _locate(script, place.folder)
            seen[path.name] += 1
            name = f"{glob}:{path.name}" + (f"#{seen[path.name]}" if seen[path.name] > 1 else "")
            site, priority = replace(place, name=path.name, hook=hook), (declared.priority or 0) - position
            yield Entry(f"{key}.{stage}", name, site, ScriptUse(path), [glob], priority, declared)


def _locate(script: str, folder: Path) -> Path:
    return folder / (Path(script).expanduser() if script.startswith("~/") else script)
