"""`rule`: denies, or asks a person, where a condition in CEL holds."""

from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.hooks.model import Json
from bus_middleware.validators.approval import Approval
from bus_middleware.validators.base import Check, Site
from bus_middleware.validators.cel import Condition
from bus_middleware.validators.units import Text
from bus_middleware.worker.context import Context


class Rule(Approval):
    """`ask` takes the options of `approval`."""

    possible_hooks = tuple(name for name, hook in HOOKS.items() if hook.guarding)

    deny: Text | None = Field(None, description="CEL. Refuses where it is true.")
    ask: Text | None = Field(None, description="CEL. Asks a person where it is true and `deny` is not.")
    message: Text | None = Field(None, description="Why, and what to do instead.")

    @field_validator("deny", "ask", mode="before", json_schema_input_type=str | bool)
    @classmethod
    def _true_needs_no_quotes(cls, source: object) -> object:
        return str(source).lower() if isinstance(source, bool) else source

    @model_validator(mode="after")
    def _has_a_condition(self) -> Self:
        if not (self.deny or self.ask):
            raise ValueError("checks nothing; give deny or ask a condition")
        return self

    def handler(self, site: Site) -> Check:
        if self.ask and site.hook != "before_tool_call":
            raise ValueError(f"ask works on before_tool_call only, not on {site.hook}")
        denies = Condition("deny", self.deny) if self.deny else None
        asks = Condition("ask", self.ask) if self.ask else None
        ask = super().handler(site)
        refusal = HOOKS[site.hook].refusal
        assert refusal
        reason = f"{site.name}: {self.message or f'the policy denies this where {self.deny}'}"

        async def check(event: Any, ctx: Context) -> Json | None:
            if denies and denies(event, ctx):
                return refusal.result(reason)
            return await ask(event, ctx) if asks and asks(event, ctx) else None

        return check
