"""`pii`: redacts personal data from messages and tool results, and blocks tool calls that hold some."""

from typing import Annotated, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from bus_middleware.hooks.model import Token
from bus_middleware.masking import Masker
from bus_middleware.masking.personal import compile_pattern
from bus_middleware.masking.personal_forms import Kind
from bus_middleware.protocol.roster import PersonalData
from bus_middleware.validators.base import Check, Site
from bus_middleware.validators.secrets.redacting import Redacting
from bus_middleware.validators.units import DottedPaths

MAX_PATTERNS = 100
# Records and approvals are masked whole, so a pattern that matched their own words would break them.
_ORDINARY = "a reason result details warnings toolName params requireApproval allow-once timeoutMs before_tool_call"


def _usable(pattern: str) -> str:
    try:
        compiled = compile_pattern(pattern)
    except ValueError as error:
        raise ValueError(f"is not a pattern for RE2: {error}") from None
    for word in ("", *_ORDINARY.split()):
        if compiled.search(word):
            raise ValueError(f"matches ordinary text, such as {word!r}; make it narrower")
    return pattern


class Pii(Redacting):
    kinds: list[Kind] = Field(list(get_args(Kind)), description="The built-in kinds to find; by default, all.")
    patterns: dict[Token, Annotated[str, Field(max_length=1000), AfterValidator(_usable)]] = Field(
        {}, max_length=MAX_PATTERNS, description="Your own kinds: a name, and a pattern in RE2's syntax."
    )
    excepted: DottedPaths | None = Field(
        None, alias="except", description="Dotted paths of the params that may hold it, such as a recipient."
    )

    @model_validator(mode="after")
    def _finds_something(self) -> Self:
        if not (self.kinds or self.patterns):
            raise ValueError("would find nothing; name kinds or patterns")
        return self

    @property
    def personal_data(self) -> list[PersonalData]:
        return [PersonalData(kinds=list(self.kinds), patterns=self.patterns, excepted=self.excepted or [])]

    def handler(self, site: Site) -> Check:
        masker = Masker(personal=[each.rule for each in self.personal_data], secrets=False)
        allowed = f" It may stand only in {', '.join(self.excepted)}." if self.excepted else ""
        return self.redacting(site, masker, f"Leave it out, or refer to the record by its id.{allowed}")
