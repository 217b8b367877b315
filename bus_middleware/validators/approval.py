"""`approval`: asks a person for every call that it is given."""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field
from pydantic_core import to_json

from bus_middleware.hooks.events import ToolCall
from bus_middleware.hooks.model import Json, Token
from bus_middleware.hooks.results import Choice, Severity
from bus_middleware.masking import process_masker, shorten
from bus_middleware.protocol.codec import pack
from bus_middleware.validators.base import Check, Site, Validator
from bus_middleware.validators.units import Duration, Text, listed
from bus_middleware.worker.context import Context

PREVIEW = 200  # characters of the params; OpenClaw shows 256 to 512 of a description


class Approval(Validator):
    title: Text | None = None
    message: Text | None = Field(None, description="Why a person is asked.")
    severity: Severity = "warning"
    timeout: Annotated[Duration, Field(ge=timedelta(milliseconds=1), le=timedelta(days=1))] = timedelta(minutes=2)
    timeout_behavior: Literal["allow", "deny"] = "deny"
    allowed_decisions: list[Choice] | None = Field(None, min_length=1)
    approvers: Annotated[list[Token], BeforeValidator(listed, json_schema_input_type=Token | list[Token])] = Field(
        [], min_length=1, max_length=100, description="Groups. Only their members may answer, with their own tokens."
    )

    def handler(self, site: Site) -> Check:
        terms = self.model_dump(
            by_alias=True, exclude_none=True, include={"severity", "timeout_behavior", "allowed_decisions"}
        ) | {"timeoutMs": self.timeout // timedelta(milliseconds=1)}
        terms |= {"approvers": self.approvers} if self.approvers else {}

        async def ask(event: ToolCall, ctx: Context) -> Json:
            masker = process_masker().sparing(event.params)
            params = to_json(
                masker.value(event.params) if masker.suspect(pack(event.params)) else event.params
            ).decode()
            call = (
                f"{event.tool_name} {shorten(params, PREVIEW, masker)}{' (cut short)' if len(params) > PREVIEW else ''}"
            )
            title = self.title or f"{site.name}: allow {event.tool_name}?"
            description = f"{site.name}: {self.message or 'this call needs approval.'}\n{call}"
            return {"requireApproval": {"title": title, "description": description, **terms}}

        return ask
