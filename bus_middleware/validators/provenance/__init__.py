"""`provenance`: asks a person when a call names a destination that no trusted source gave."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Annotated, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field

from bus_middleware.hooks.events import AgentRun, ToolCall, ToolResult
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.refusals import BLOCK
from bus_middleware.masking import Masker, process_masker
from bus_middleware.tools.fields import FieldError
from bus_middleware.tools.globs import ToolGlobs
from bus_middleware.validators.approval import Approval
from bus_middleware.validators.base import Check, Site
from bus_middleware.validators.provenance.allow_list import AllowList, check_entry
from bus_middleware.validators.provenance.calls import Destination, destinations
from bus_middleware.validators.provenance.fields import Fields, check_field
from bus_middleware.validators.provenance.known import Known, remember
from bus_middleware.validators.provenance.prompts import is_plain_word, typed_by_user, values_in_prompt
from bus_middleware.validators.provenance.results import values_in_result
from bus_middleware.validators.refusals import shown
from bus_middleware.validators.units import Text, ToolGlob, listed_names
from bus_middleware.worker.context import Context

MAX_SHOWN = 5

FieldName = Annotated[Text, AfterValidator(check_field)]
FieldNames = Annotated[list[FieldName], BeforeValidator(listed_names, json_schema_input_type=Text | list[Text])]


class Provenance(Approval):
    """It takes the options of `approval` too."""

    # Hosts wait for the verdict on all three, so a value is stored before the model can use it.
    default_hooks: ClassVar[tuple[str, ...]] = ("before_agent_run", "tool_result_persist", "before_tool_call")
    possible_hooks: ClassVar[tuple[str, ...]] = default_hooks
    keeps_state: ClassVar[bool] = True
    names_its_tools: ClassVar[bool] = True
    default_priority: ClassVar[int] = -900
    """Late, so that a prompt or a result which another validator refuses vouches for nothing."""

    guard: dict[ToolGlob, FieldNames] = Field(
        min_length=1, description="By tool, the params that hold destinations. Links in any param are checked too."
    )
    vouch: dict[ToolGlob, Annotated[FieldNames, Field(min_length=1)]] = Field(
        {}, description="By tool, as the host spells it, the fields of its result that no outsider writes."
    )
    allow: Annotated[
        list[Annotated[Text, AfterValidator(check_entry)]],
        BeforeValidator(listed_names, json_schema_input_type=Text | list[Text]),
    ] = Field([], description="Destinations that always pass, such as *@corp.example or docs.corp.example/*.")

    def handler(self, site: Site) -> Check:
        key = f"provenance:{site.name}"
        if site.hook == "before_agent_run":
            return _prompt_reader(key)
        if site.hook == "tool_result_persist":
            return _result_reader(key, _fields_by_tool(self.vouch, widely=False))
        guarded, allowed, ask = _fields_by_tool(self.guard, widely=True), AllowList(self.allow), super().handler(site)

        async def check(event: ToolCall, ctx: Context) -> Json | None:
            if (fields := guarded(event.tool_name)) is None:
                return None
            try:
                unlisted = [each for each in destinations(event.params, fields) if not each.passes(allowed.has)]
            except FieldError as error:
                return BLOCK.result(f"{site.name}: {error}")
            if not unlisted:
                return None
            known = Known(await ctx.state.get(key))
            unknown = [each for each in unlisted if not each.passes(lambda it: known.has(it) or allowed.has(it))]
            if not unknown:
                return None
            result = await ask(event, ctx)
            assert result
            request, name = result["requireApproval"], f"{site.name}: "
            masker = process_masker().sparing(event.params)
            # The values go first, since hosts cut a long description.
            request["description"] = f"{name}{_describe(unknown, masker)}\n{request['description'].removeprefix(name)}"
            return result

        return check


def _prompt_reader(key: str) -> Check:
    async def read_prompt(event: AgentRun, ctx: Context) -> None:
        values = values_in_prompt(typed_by_user(event, ctx.wire()))
        words = [value for value in values if is_plain_word(value)]
        await remember(ctx, key, words=words, addresses=[value for value in values if not is_plain_word(value)])

    return read_prompt


def _result_reader(key: str, vouching: Callable[[str], Fields | None]) -> Check:
    async def read_result(event: ToolResult, ctx: Context) -> None:
        tool = event.tool_name or ""
        # `alreadyShown` marks a coding agent's error text, which is screened as if it were a result.
        if (fields := vouching(tool)) and not ctx.wire().get("alreadyShown"):
            await remember(ctx, key, results=values_in_result(tool, event.message, fields))

    return read_result


def _fields_by_tool(table: dict[str, list[str]], *, widely: bool) -> Callable[[str], Fields | None]:
    """A tool has the fields of every glob that it matches; None if it matches none."""
    globs = [(ToolGlobs([glob]), names) for glob, names in table.items()]
    matches = ToolGlobs.match_any_spelling if widely else ToolGlobs.match_exactly

    @lru_cache(1024)
    def fields_of(tool: str) -> Fields | None:
        lists = [names for glob, names in globs if matches(glob, tool)]
        return Fields([name for names in lists for name in names], ignore_case=widely) if lists else None

    return fields_of


def _describe(unknown: list[Destination], masker: Masker) -> str:
    more = f", and {len(unknown) - MAX_SHOWN} more" if len(unknown) > MAX_SHOWN else ""
    values = ", ".join(islice(_spelled(unknown, masker), MAX_SHOWN))
    return f"{values}{more} came from neither the user's prompt nor a trusted source."


def _spelled(unknown: list[Destination], masker: Masker) -> Iterator[str]:
    for each in unknown:
        text = shown(each.text, 120, masker)
        letters = " ".join(dict.fromkeys(f"U+{ord(letter):04X}" for letter in text if letter > "~" and letter != "…"))
        escaped = f", with {letters[:41]}" if letters else ""  # shows up a look-alike letter
        yield f'"{text}" (in {shown(each.field, 40)}{escaped})'
