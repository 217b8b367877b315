"""Keeps the tickets of paused calls in the session, each in an event that the run does not yield.

Clients can write a session's state and a confirmation's payload. ADK's servers neither show nor accept an event's
internal metadata.
"""

from google.adk.agents.invocation_context import InvocationContext
from google.adk.events import Event
from google.adk.events._internal_metadata import INTERNAL_METADATA_PREFIX
from google.adk.flows.llm_flows.functions import REQUEST_CONFIRMATION_FUNCTION_CALL_NAME

from bus_middleware.errors import BusError
from bus_middleware.hooks.model import Json

_KEY = INTERNAL_METADATA_PREFIX + "busmw_tickets"


def ticket_event(invocation: InvocationContext, agent: str, call_id: str, ticket: Json) -> Event:
    return Event(
        invocation_id=invocation.invocation_id,
        author=agent,
        branch=invocation.branch,
        custom_metadata={_KEY: {call_id: ticket}},
    )


async def find_ticket(invocation: InvocationContext, agent: str, call_id: str) -> Json | None:
    """An allowance if the tool itself asked. Reads the stored session, which has the answers of other runs."""
    own = invocation.session
    stored = await invocation.session_service.get_session(app_name=own.app_name, user_id=own.user_id, session_id=own.id)
    answered: list[str | None] = []
    for event in reversed((stored or own).events):
        if event.author == "user":
            answered += [response.id for response in event.get_function_responses()]
        if event.author != agent:
            continue
        if ticket := (event.custom_metadata or {}).get(_KEY, {}).get(call_id):
            return dict(ticket)
        for call in event.get_function_calls():
            if call.id == call_id:  # a model may use an id again, so an older ticket is another call's
                return None
            is_question = call.name == REQUEST_CONFIRMATION_FUNCTION_CALL_NAME
            asked = (call.args or {}).get("originalFunctionCall", {}).get("id") if is_question else None
            if asked == call_id and answered.count(call.id) > 1:
                raise BusError("its confirmation has already been answered.")
    return None
