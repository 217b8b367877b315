"""Secrets with no form of their own, known by what stands beside them: a well-known name, or an AWS key id."""

import re
from collections.abc import Iterator

from bus_middleware.masking.formats import Format
from bus_middleware.masking.lookalikes import has_both_cases, is_literal

AWS_SECRET = "an AWS secret key"
SHORTEST_VALUE = 16
_VALUE_CHARACTER = "[A-Za-z0-9+/_~-]"
VALUE = re.compile(rf"\s*{_VALUE_CHARACTER}{{{SHORTEST_VALUE}}}[\w+/~.=-]*\s*", re.ASCII)
"""A string that could be the value of one of the names, and nothing more."""

# Quotes, escaped or not, and the signs of assignment. Each ends a value, or time would be quadratic.
_SIGNS = r"""(?::-|[ \t"'`\\:=>,\]*])"""
_LINE_END = r"(?:\r?\n|\\r|\\n)(?:\s|\\t)*"
_SEPARATOR = "|".join(
    (
        rf"(?: \[None)?{_SIGNS}+",  # `aws configure` asks with [None]
        rf": *[\w&]+ *={_SIGNS}*",  # name: str = "…"
        rf"{_SIGNS}*(?:{_LINE_END})?{_SIGNS}*(?i:value){_SIGNS}+",  # name: NAME, value: …
        rf"{_SIGNS}*[:=] *(?:[>|]-?)?{_LINE_END}{_SIGNS}*",  # the value on the next line
    )
)


def _value_of(kind: str, names: str, shortest: int = SHORTEST_VALUE) -> Format:
    """`names` may be in any case and end a longer name. A space in one stands for `_`, `-`, `.`, a space or nothing."""
    name = "(?i:{})".format(names.replace(" ", "[_. -]?"))
    value = rf"{_VALUE_CHARACTER}{{{shortest},}}(?:(?:\.|\\/|%[23][BDF]){_VALUE_CHARACTER}+)*=*"
    return Format(kind, f"{name}(?:{_SEPARATOR})({value})", name, is_literal, is_word=False)


NAMES = (
    _value_of(AWS_SECRET, "secret access key|aws secret(?: key)?"),
    _value_of("an AWS session token", "aws session token|(?:aws|amz) security token"),
    _value_of("an AWS session token", "session token", 100),  # other services give this name to short ids
    _value_of("an Alibaba Cloud secret", "access key secret"),
    _value_of("an Azure key", "account key", 64),  # and this one to public ids
    _value_of("an Azure key", "shared access key|azure storage (?:access )?key"),
    _value_of("an npm token", "_authToken|:_auth|:_password|npm token|(?:node|npm) auth token"),
    _value_of("an OAuth client secret", "client secret"),
    _value_of("a Kubernetes client key", "client-key-data"),
    _value_of("a database password", "pgpassword|mysql_pwd"),
    _value_of("a Rails secret", "secret_key_base|rails_master_key"),
    _value_of("a session secret", "nextauth_secret"),
    _value_of("a GitLab session", "_gitlab_session"),
    _value_of(
        "a service's token", "(?:github|gh|vault|vercel|sonar|snyk|codecov)_token|(?:twilio|netlify|sentry)_auth_token"
    ),
    _value_of("a service's key", "(?:cloudflare|cf|heroku|datadog|dd|openai|mistral|cohere)_api_(?:key|token)"),
)

_REACH = 160  # bytes on each side of a key id
_AWS_SECRET = re.compile(rb"(?:(?<![\w+/\\-])|(?<=\\[nrt]))[A-Za-z0-9+/]{40}(?![\w+/=-])")


def aws_secrets_beside(data: bytes, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The place of each secret key near the key id at `start:end`. A hash in hex, of the same length, has one case."""
    limit = end + _REACH
    for match in _AWS_SECRET.finditer(data, max(0, start - _REACH), limit + 1):
        key = match[0]
        if match.end() <= limit and has_both_cases(key) and is_literal(key, match):
            yield match.span()
