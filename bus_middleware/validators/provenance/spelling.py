"""Finding links in text, and the one spelling in which destinations are compared."""

import re
from collections.abc import Iterator

EMAIL = re.compile(r"[A-Za-z0-9._+'-]++@[A-Za-z0-9.-]++")

_CLOSING = ".,;:!?'\"`*)]}>’”»。，、；：！？）」』"
_WEB = re.compile(r"(?:https?://)?((?>(?:[a-z0-9-]++\.)+)[a-z0-9-]++(?::\d++)?)([/?#].*+)?", re.I | re.A | re.S)
_WORDS = re.compile(r"[A-Za-z ]++")
_COMMON_ENDINGS = "com|net|org|edu|gov|info|biz|io|co|ai|app|dev|xyz|top|site|online|me|ly|ru|cn|de|uk|example"
"""A name with no scheme or path is a link only with one of these, since most others are files or code."""
_LINK_START = re.compile(
    rf"""
      (?<![a-z0-9+]) [a-z][a-z0-9+]{{0,30}}+ :[/\\]{{2}} (?=.)
    | (?:https?|ftp|wss?|mailto): (?=[/\\]?[\w\[%])        # browsers need no slashes
    | (?<![^(="'<]) // (?=[\w-]++[.@:]\w|(?:\d{{8}}|0x|\[))  # a host may be one number
    | (?<![^\W_]) www\. (?=\w)
    | (?<=@) (?=(?>(?:[\w-]++\.)+) [^\W\d_][\w-]++ /)       # with a path, it is no e-mail address
    | (?<![\w-]) (?<![\w.+'-]@) (?<![\w-]\.) (?=
          (?>(?:[\w-]++\.)+) (?:
              [^\W\d_][\w-]++ (?::\d++)? (?:/|[?\#]\w)
            | (?:{_COMMON_ENDINGS}) (?![^\W_]|[@(-])
            | (?:com|net|org) \(
          )
        | (?:[\w-]++\.)+? (?:{_COMMON_ENDINGS}) \. (?![\w-])
        | (?:[\w-]++\.)+? (?:com?|net|org) \.[a-z]{{2}} (?![\w@(-]|\.\w)
        | (?:\d{{1,3}}+\.){{3}} \d{{1,3}}+ [:/]\w
      )
    """,
    re.IGNORECASE | re.VERBOSE,
)
_LINK_END = re.compile(r"""["']?[<>]|\]\(""")
_MAY_HOLD_A_LINK = re.compile(
    rf"""//
    | : (?i: [/\\] | (?<=[pso]:) )                          # the last letter of a scheme that needs no slashes
    | \. (?=[\w-]) (?i: (?<=www\.) | (?:{_COMMON_ENDINGS}) (?![^\W_]) | [\w-]++ [:/?\#] )
    """,
    re.VERBOSE,
)
"""Found wherever `_LINK_START` is, and many times quicker."""
_SPACE = re.compile(r"[ \t\r\n]+")


def links_in(text: str) -> Iterator[str]:
    """Whatever a browser, a mail program or a chat might follow, each up to the end of its word."""
    if not _MAY_HOLD_A_LINK.search(text):
        return
    for word in filter(_MAY_HOLD_A_LINK.search, _SPACE.split(text)):
        at, last_at_sign = 0, word.rfind("@")
        while start := _LINK_START.search(word, at):
            # What stands before an @ is only a user name, so markup there does not end the link.
            end = _LINK_END.search(word, max(start.start() + 1, last_at_sign))
            at = end.start() if end else len(word)
            yield without_closing(word[start.start() : at])


def without_closing(word: str) -> str:
    """Without the punctuation of the sentence around it. A bracket that it opened stays closed."""
    bare = word.rstrip(_CLOSING)
    return f"{bare})" if word.startswith(")", len(bare)) and bare.count("(") > bare.count(")") else bare


def normal(value: str) -> str:
    """Letter case is dropped only where it cannot tell two places apart: a path and an id keep theirs.

    Only ASCII is folded, since `lower` would turn the Kelvin sign into k.
    """
    value = value.strip(" \t\r\n")
    if EMAIL.fullmatch(value) or _WORDS.fullmatch(value):
        return value.lower()
    if web := _WEB.fullmatch(value):
        return web[1].lower() + (web[2] or "").removesuffix("/")
    return value
