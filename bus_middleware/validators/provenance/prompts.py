"""What the user wrote in a prompt. Hosts send other text on the same hook, and that must vouch for nothing."""

import re

from bus_middleware.hooks.events import AgentRun
from bus_middleware.hooks.model import Json
from bus_middleware.validators.provenance.calls import pairs
from bus_middleware.validators.provenance.spelling import links_in, normal, without_closing

MAX_READ = 32_768
"""Characters at each end of a long prompt."""

_ADDED_BY_A_HOST = re.compile(
    r"""
      ^[ \t]*+ <(?:channel|[a-z]++[_-][a-z_-]++) [ >]   # such as Claude Code's <task-notification>
    | <task-notification> | <system[_-]
    | ---\ Content\ from\ referenced\ files\ ---        # Gemini CLI, before the text of each @file
    | <<<EXTERNAL_UNTRUSTED_CONTENT                     # OpenClaw, before a mail, a page or an attachment
    """,
    re.MULTILINE | re.VERBOSE,
)
_BETWEEN_WORDS = re.compile(r"[\s,;\"`<>()\[\]{}|“”«»]+")
_UNSPACED_SCRIPTS = re.compile("[\u3000-\u9fff\uac00-\ud7af\uff00-\uffef]+")
_PLAIN_WORD = re.compile(r"[^\d@./]*+")


def typed_by_user(event: AgentRun, ctx: Json) -> str:
    """Up to the first text that a host added. That text could forge its own end, so nothing after it counts."""
    origin = ctx.get("inputProvenance") or {"kind": "external_user"}
    if (
        event.sender_is_owner is False
        or ctx.get("subagentId")
        or ":subagent:" in f":{ctx.get('sessionKey')}"
        or ctx.get("trigger") not in (None, "user", "manual")
        or not (isinstance(origin, dict) and origin.get("kind") == "external_user")
    ):
        return ""
    text = (event.prompt if event.current_user_message is None else event.current_user_message) or ""
    added = _ADDED_BY_A_HOST.search(text)
    return text[: added.start()] if added else text


def values_in_prompt(text: str) -> list[str]:
    """Its words, its links, and each pair of neighbouring words: each once, in its normal spelling."""
    if len(text) > 2 * MAX_READ:  # a word that is cut would be another address, so those two go
        text = "\n".join([*f"{text[:MAX_READ]}…".rsplit(None, 1)[:-1], *f"…{text[-MAX_READ:]}".split(None, 1)[1:]])
    words = _words(text)
    singles = [*links_in(text), *words, *(word[1:] for word in words if word[0] in "#@" and is_plain_word(word[1:]))]
    if not text.isascii():
        spaced = _UNSPACED_SCRIPTS.sub(" ", text)
        singles += [*links_in(spaced), *_words(spaced)]
    return [*dict.fromkeys([*map(normal, dict.fromkeys(singles)), *pairs(words)])]


def is_plain_word(value: str) -> bool:
    """Or a pair of words. Any other value may be an address, a link or an account."""
    return value.startswith(" ") or _PLAIN_WORD.fullmatch(value) is not None


def _words(text: str) -> list[str]:
    return [bare for word in _BETWEEN_WORDS.split(text) if (bare := without_closing(word.lstrip("'‘*")))]
