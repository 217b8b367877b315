"""What tools put straight into a model's request, where it passes no tool callback and is never stored."""

from google.adk.flows.llm_flows.prompt._instructions import _INSTRUCTION_PREAMBLE
from google.adk.models.llm_request import LlmRequest
from google.adk.sessions import Session
from google.genai import types

from bus_middleware.hooks.model import Json
from bus_middleware.hosts.python.checked_call import CheckedCall, Refused
from bus_middleware.integrations.agent_guard import AgentGuard

_TOOLS = {
    "Resource ": "load_mcp_resource",
    "Artifact ": "load_artifacts",
    "The following content is from your previous conversations": "preload_memory",
}
"""By the words that each puts before its content."""
_ADKS_OWN = ("For context:", _INSTRUCTION_PREAMBLE)
"""Its words before the events of another agent, which have been checked, and before the agent's instruction."""


async def screen_added_content(guard: AgentGuard, request: LlmRequest, session: Session, ctx: Json) -> None:
    stored = {_text_in(part) for event in session.events if event.content for part in event.content.parts or ()}
    for content in request.contents:
        opening = (content.parts and content.parts[0].text) or ""
        if content.role == "model" or not content.parts or opening.startswith(_ADKS_OWN):
            continue
        name = next((name for words, name in _TOOLS.items() if opening.startswith(words)), "process_llm_request")
        content.parts = [
            await _screened(guard.call(name, {}, None, ctx), part, text)
            if (text := _text_in(part)) and text not in stored
            else part
            for part in content.parts
        ]


def _text_in(part: types.Part) -> str | None:
    blob = part.inline_data
    if blob and blob.data and any(kind in (blob.mime_type or "") for kind in ("text/", "json", "/xml", "yaml")):
        return blob.data.decode(errors="replace")
    return part.text


async def _screened(call: CheckedCall, part: types.Part, text: str) -> types.Part:
    try:
        shown = await call.screen(text)
    except Refused as refusal:
        shown = refusal.reason
    return part if shown == text else types.Part(text=str(shown))
