"""The shape of the policy file, and one line for whatever does not fit it."""

import re
from datetime import timedelta
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError, field_validator

from bus_middleware.errors import did_you_mean
from bus_middleware.hooks.model import Budget, Closed, Json, Model, Token
from bus_middleware.protocol.roster import OnError, OnFailure, PluginEntry
from bus_middleware.validators.base import Protect
from bus_middleware.validators.tools import ToolFields
from bus_middleware.validators.units import Duration, Size, Text, Texts, ToolGlob, Tools, listed

M = TypeVar("M", bound=BaseModel)


def _has_a_value(value: object) -> object:
    if value is None:  # read as absent, a half-written key would change what is checked
        raise ValueError("has no value")
    return value


class Settings(Closed):
    """What any validator may set."""

    priority: int | None = Field(None, ge=-999_000_000, le=999_000_000, description="Higher goes first.")
    timeout_ms: Budget | None = None
    on_error: OnError = Field("reject", description="What a refusal does.")
    on_failure: OnFailure | None = Field(None, description="What a timeout or a crash does.")
    when: Text | None = Field(None, description="CEL. The validator runs only where this is true.")

    _has_a_value = field_validator("when", "tools", "hooks", "before", "after", mode="before", check_fields=False)(
        _has_a_value
    )


class ValidatorEntry(Settings):
    use: Text = Field(description="A built-in, or the path of a .js, .cjs, .mjs or .py script.")
    tools: Tools | None = Field(None, description="Globs over tool names, in any letter case.")
    hooks: Texts | None = None
    options: Json | None = Field(None, alias="with")


class ToolHooks(Settings):
    before: Texts | None = Field(None, description="Scripts that decide the call, each a tier below the last.")
    after: Texts | None = Field(None, description="Scripts that look at the result.")


class Include(Closed):
    path: Text
    name: Token | None = Field(None, description="The prefix of its validators' names; the file's stem by default.")
    when: Text | None = Field(None, description="CEL. Its validators run only where this is true.")
    on_error: OnError = Field("reject", description="`warn` or `log` softens all its refusals.")

    _has_a_value = field_validator("when", mode="before")(_has_a_value)


def _as_include(value: object) -> object:
    return {"path": value} if isinstance(value, str) else value


class DeclaredPlugin(PluginEntry):
    load: Text | None = Field(None, description="A .py file that holds it. `busmw up` runs it, and it is required.")

    @field_validator("load")
    @classmethod
    def _is_python(cls, path: str | None) -> str:
        if not (path and path.endswith(".py")):
            raise ValueError("must be the path of a .py file; start a plugin in another language yourself")
        return path

    def entry(self) -> PluginEntry:
        return PluginEntry(required=self.required or bool(self.load), hooks=self.hooks)


class Plugins(Closed):
    entries: dict[Token, DeclaredPlugin] = Field({})


def _webhook(value: str) -> str:
    if not re.fullmatch(r"https?://\S+|\$\w+|\$\{\w+\}", value):
        raise ValueError("must be a URL that starts with https:// or http://, or $NAME of a variable that holds one")
    return value


class LogSettings(Closed):
    max_age: Annotated[Duration, Field(ge=timedelta(seconds=1))] = timedelta(days=30)
    max_bytes: Size = 10**9


class ApprovalSettings(Closed):
    notify: Annotated[str, AfterValidator(_webhook)] | None = Field(
        None,
        description="A webhook for the calls that wait: a URL, or $NAME of a variable that holds one.",
    )
    console: Annotated[str, Field(pattern=r"^https?://[^\s<>`#]+$")] | None = Field(
        None, description="The console's address in those posts; by default, that of the service which posts."
    )

    @property
    def variable(self) -> str | None:
        return self.notify.strip("${}") if self.notify and self.notify.startswith("$") else None


class PolicyFile(Closed):
    editor_schema: str | None = Field(None, alias="$schema")
    include: Annotated[
        list[Annotated[Include, BeforeValidator(_as_include, json_schema_input_type=Text | Include)]],
        BeforeValidator(listed),
    ] = Field([], description="Files that add checks.")
    validators: dict[Annotated[str, Field(min_length=1, max_length=128)], ValidatorEntry] = Field({})
    tool_validation_hooks: dict[ToolGlob, ToolHooks] = Field({})
    plugins: Plugins = Field(default_factory=Plugins)
    tools: dict[ToolGlob, ToolFields] = Field({})
    protect: Protect = Field(default_factory=Protect)
    approvals: ApprovalSettings = Field(default_factory=ApprovalSettings)
    log: LogSettings = Field(default_factory=LogSettings)


_WORDING = {
    "missing": "is required",
    "model_type": "must be a mapping of keys to values",
    "dict_type": "must be a mapping of keys to values",
    "list_type": "must be a list",
    "string_type": "must be text (put it in quotes)",
    "too_short": "must not be empty",
    "string_too_short": "must not be empty",
}


def parse(model: type[M], value: object, root: str = "") -> M:
    """Raises ValueError with `path.to.key: what is wrong`."""
    try:
        return model.model_validate(value)
    except ValidationError as error:
        # A misspelt key is also a missing one; the misspelling is the more useful to hear of.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    message = _WORDING.get(fault["type"]) or fault["msg"].removeprefix("Value error, ").replace("Input should", "must")
    if fault["type"] == "extra_forbidden":
        known = _keys_at(model, fault["loc"][:-1])
        message = "unknown key" + (did_you_mean(str(fault["loc"][-1]), known) or f" (known: {', '.join(known)})")
    elif fault["input"] is None:
        message = "has no value; give it one, or remove the key"
    path = ".".join(str(part) for part in (root, *fault["loc"]) if part not in ("", "[key]"))
    raise ValueError(f"{path}: {message}" if path else message)


def _keys_at(kind: Any, path: tuple[int | str, ...]) -> list[str]:
    """The keys of the model that `path` leads to, from the type `kind`."""
    if get_origin(kind) in (Annotated, Union, UnionType):
        return [key for member in get_args(kind) for key in _keys_at(member, path)]
    if get_origin(kind) in (dict, list):
        return _keys_at(get_args(kind)[-1], path[1:]) if path else []
    if not (isinstance(kind, type) and issubclass(kind, Model)):
        return []
    fields = {name: field.annotation for name, field in kind.wire_fields().items()}
    return _keys_at(fields.get(str(path[0])), path[1:]) if path else list(fields)
