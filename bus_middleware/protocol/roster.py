"""Who must be asked: plugins' manifests, and the operator's overrides."""

import hashlib
from collections import Counter
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from bus_middleware.errors import EventError, PluginError
from bus_middleware.hooks.catalog import HOOKS, Permission, find_hook
from bus_middleware.hooks.model import Budget, Closed, Json, Model, Token
from bus_middleware.masking import PersonalRule, name_personal_data, name_secret_variables
from bus_middleware.protocol.trials import MARK, is_trial
from bus_middleware.tools.globs import check_glob

POLICY_PLUGIN = "policy"
MAX_HANDLERS = 2_000  # in one plugin
MAX_SHADOW_BUDGET_MS = 2_000
"""An event's record waits for its shadow handlers, so none gets longer than this."""

OnError = Literal["reject", "warn", "log"]
OnFailure = Literal["block", "skip"]


def _known(name: str) -> str:
    try:
        return find_hook(name).name
    except EventError as error:
        raise ValueError(str(error)) from None


HookName = Annotated[str, AfterValidator(_known)]


class HandlerSpec(Closed):
    hook: HookName
    name: str = Field(min_length=1, max_length=256)
    priority: int = Field(0, ge=-1_000_000_000, le=1_000_000_000)
    tools: list[Annotated[str, Field(min_length=1)]] | None = Field(None, min_length=1)
    """Globs over tool names, in any letter case; absent for every tool."""
    timeout_ms: Budget | None = None
    on_error: OnError = "reject"
    on_failure: OnFailure | None = None

    @model_validator(mode="after")
    def _tools_need_a_tool_hook(self) -> Self:
        if self.tools and not HOOKS[self.hook].has_tool:
            raise ValueError(f"tools cannot filter {self.hook}, whose events name no tool")
        return self

    @property
    def is_shadow(self) -> bool:
        """Whether it is asked after the verdict. An observer is fed from the log, whatever its `onError`."""
        return self.on_error == "log" and HOOKS[self.hook].kind != "observe"


class Manifest(Model):
    name: Token
    version: str = Field("", max_length=256)
    handlers: list[HandlerSpec] = Field(max_length=MAX_HANDLERS)

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        for (hook, name), count in Counter((h.hook, h.name) for h in self.handlers).items():
            if count > 1:
                raise ValueError(f"two handlers of {hook} are named {name!r}; give one another name")
        return self

    @cached_property
    def revision(self) -> str:
        return hashlib.sha256(self.model_dump_json(exclude_defaults=True).encode()).hexdigest()[:12]


class HookSettings(Closed):
    timeout_ms: Budget | None = None
    timeouts: dict[HookName, Budget] = {}
    allow_conversation_access: bool | None = None
    """Off by default, except for the policy's own validators."""
    allow_prompt_injection: bool = True


class PluginEntry(Closed):
    """One of the policy file's `plugins.entries`."""

    required: bool = False
    hooks: HookSettings = Field(default_factory=HookSettings)


class PersonalData(Model):
    """What one `pii` validator looks for."""

    kinds: list[str] = []
    patterns: dict[str, str] = {}
    excepted: list[str] = []

    @property
    def rule(self) -> PersonalRule:
        return PersonalRule(tuple(self.kinds), tuple(self.patterns.items()), tuple(self.excepted))


class Masked(Model):
    """What the policy has every process mask. A worker is told when it registers, and with each heartbeat."""

    secret_variables: list[str] = []
    """The names of the environment variables whose values the policy guards."""
    personal_data: list[PersonalData] = []

    def start_masking(self, source: Literal["file", "roster"]) -> None:
        name_secret_variables(self.secret_variables)
        name_personal_data(source, (each.rule for each in self.personal_data))


class Overrides(Masked):
    entries: dict[Token, PluginEntry] = {}
    policy_version: str | None = None
    """Set when the service has a policy file: digests, joined by dashes, that its worker's `version` must have too."""
    loaded: list[str] = []
    """The plugins that the policy names with `load`."""

    @property
    def masked(self) -> Json:
        return self.model_dump(by_alias=True, include=set(Masked.model_fields))

    def is_the_policy(self, manifest: Manifest) -> bool:
        """Whether a worker of the plugin `policy` runs the one that the service holds. With none held, any does."""
        return self.policy_version is None or set(self.policy_version.split("-")) <= set(manifest.version.split("-"))

    def entry(self, plugin: str) -> PluginEntry:
        return self.entries.get(plugin) or PluginEntry()

    def permits(self, plugin: str, permission: Permission) -> bool:
        settings = self.entry(plugin).hooks
        if permission == "allowPromptInjection":
            return settings.allow_prompt_injection and not is_trial(plugin)
        granted = settings.allow_conversation_access
        return plugin == POLICY_PLUGIN if granted is None else granted

    def denial(self, plugin: str, handler: HandlerSpec) -> str | None:
        """Why this handler may not run, and the remedy; None if it may."""
        for permission in HOOKS[handler.hook].needs:
            if permission == "allowPromptInjection" and is_trial(plugin):
                continue  # its answers reach no prompt
            if not self.permits(plugin, permission):
                return f"{handler.hook} needs plugins.entries.{plugin}.hooks.{permission}: true in the policy"
        return None

    def admit(self, manifest: Manifest) -> None:
        trial = is_trial(manifest.name)
        for handler in manifest.handlers:
            where = f"plugin {manifest.name}, handler {handler.name}"
            if trial and handler.on_error != "log":
                raise PluginError(f"{where}: a name with {MARK} is a trial's, whose handlers must have onError: log")
            if denial := self.denial(manifest.name, handler):
                raise PluginError(f"{where}: {denial}" + (" (--trial-id fixes a trial's name)" if trial else ""))
            try:
                for glob in handler.tools or ():
                    check_glob(glob)
            except ValueError as error:
                raise PluginError(f"{where}: tools: {error}") from None

    def budget_ms(self, plugin: str, handler: HandlerSpec) -> int:
        settings = self.entry(plugin).hooks
        own = handler.timeout_ms or HOOKS[handler.hook].budget_ms
        budget_ms = settings.timeouts.get(handler.hook) or settings.timeout_ms or own
        return min(budget_ms, MAX_SHADOW_BUDGET_MS) if handler.is_shadow else budget_ms


class Roster(Model):
    """What a coordinator decides by: one revision of each plugin."""

    manifests: list[Manifest] = []
    disabled: list[str] = []
    overrides: Overrides = Field(default_factory=Overrides)
    missing: list[str] = []
    """Required plugins that have not registered. While there is one, the roster is not complete."""
    outage: str | None = None
    """Why it is not complete, if that is not for want of a worker."""
