"""Finds secrets by their form or their value, never by a field's name. One detector serves `secrets` and the log.

Patterns are RE2 over UTF-8 bytes: time is linear, and a key between Chinese characters has boundaries like any other.
"""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus

import re2

MASK = "[REDACTED]"
NAMED = "the value of a guarded environment variable"


def without_settings(ctx: dict[str, Any]) -> dict[str, Any]:
    """A host's `ctx` may hold its gateway's whole configuration, with tokens of no known form."""
    return ctx | {key: MASK for key in ("config", "cfg") if key in ctx} if "config" in ctx or "cfg" in ctx else ctx


class Secret(NamedTuple):
    start: int
    end: int
    """Offsets in the text's UTF-8."""
    kind: str


def _not_filler(key: bytes, match: Any) -> bool:
    return b"xxxxxxxx" not in key.lower()


_UNBROKEN = re.compile(rb"[A-Za-z0-9]{20}")
_SCRAMBLED = re.compile(rb"[a-z][0-9][A-Z]|[A-Z][0-9][a-z]|[0-9][a-z][A-Z]|[a-z][A-Z]{2}[a-z]")


def _not_words(key: bytes, match: Any) -> bool:
    """For prefixes that ordinary hyphenated names have too."""
    return _not_filler(key, match) and bool(_UNBROKEN.search(key) or _SCRAMBLED.search(key))


def _is_discord_token(key: bytes, match: Any) -> bool:
    """It starts with the bot's number in base64, which a long dotted name in code does not."""
    return b64decode(key[:20]).isdigit()


_NO_PASSWORD = re.compile(
    rb"""\$[A-Za-z_]\w*$ | \$\d$ | [$\#]?\{.*\}$ | \\?\$[({] | %(s|v|\w+%|\(\w+\)s)$ | \[[A-Za-z_ -]+\]$  # a variable
       | (?i: [*x.]+ | ((your|my|db|test|secret)?[_-]?){1,3}(pass(word|wd)?|pwd?|token|secret)([_-]here)?
            | change[_-]?me | example | test )$  # a placeholder
       | \d{1,5}[?\#,;)\]|\\\x80-\xff]  # a port, then prose with an e-mail address""",
    re.VERBOSE,
)


def _is_password(password: bytes, match: Any) -> bool:
    repeats_the_user = match[0].startswith(b"://" + password + b":")  # postgres:postgres, guest:guest
    return not (repeats_the_user or _NO_PASSWORD.match(password))


class Format(NamedTuple):
    kind: str
    pattern: str
    """Its first group, or else all of it, is the secret."""
    confirm: Callable[[bytes, Any], bool] = _not_filler
    is_word: bool = True
    """Whether it must start and end at a word's boundary, which keeps it from being found in base64 data."""


# Between a key's lines there may be quotes, escaped line ends, line numbers or a diff's signs.
_GAP = r"(?:[^A-Za-z]|\\[nrt])*"
_B64 = "[A-Za-z0-9+/=]"
_ARMOUR = "[A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_PEM_HEADERS = rf"(?:{_GAP}(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{{0,80}})*"
_PEM_LINES = rf"{_GAP}(?:{_B64}{{32,}}|(?:MI|MH|MC|b3Bl){_B64}{{6,}})(?:{_GAP}{_B64}{{16,}})*"
_PEM_END = rf"(?:{_GAP}{_B64}+){{0,3}}?{_GAP}-----END {_ARMOUR}"
_PEM = rf"-----BEGIN {_ARMOUR}(?:{_PEM_HEADERS}{_PEM_LINES}(?:{_PEM_END})?|\s+{_B64}{{8,}}\s+-----END {_ARMOUR})"

FORMATS = (
    Format("a private key", _PEM, lambda key, match: True, is_word=False),
    Format("a password in a URL", r"""://[^\s/:?#"'<>\[\]]*:([^\s/"'`<>]+)@[^\s/"'@]""", _is_password, is_word=False),
    Format("an age key", "AGE-SECRET-KEY-1[A-Z0-9]{58}"),
    Format("an Alibaba Cloud key", "LTAI[A-Za-z0-9]{20}"),
    Format("an API key (sk-)", r"sk-[\w-]{20,}", _not_words),
    Format("an AWS access key", "A[KS]IA[A-Z0-9]{16}"),
    Format("a DigitalOcean token", "do[opr]_v1_[a-f0-9]{64}"),
    Format("a Discord bot token", r"[MNO][A-Za-z0-9]{23,27}\.[\w-]{6}\.[\w-]{27,38}", _is_discord_token),
    Format("a Discord webhook", r"discord(?:app)?\.com/api/webhooks/\d+/([\w-]{60,})", is_word=False),
    Format("a Docker token", r"dckr_pat_[\w-]{24,}"),
    Format("a Firecrawl key", "fc-[a-f0-9]{32}"),
    Format("a GitHub token", r"gh[opsur]_[A-Za-z0-9]{30,}|github_pat_\w{40,}"),
    Format("a GitLab token", r"gl(?:pat|ptt|rt|dt)-[\w-]{20,}(?:\.[0-9a-z]{2}\.[0-9a-z]{9})?", _not_words),
    Format("a Google key", r"AIza[\w-]{35}|GOCSPX-[\w-]{28}|ya29\.[\w-]{30,}"),
    Format("a Groq key", "gsk_[A-Za-z0-9]{48,}"),
    Format("a Hugging Face token", "hf_[A-Za-z0-9]{34,}"),
    Format("a JSON Web Token", r"eyJ[\w-]{10,}\.eyJ[\w-]{8,}\.[\w-]{16,}"),
    Format("a Linear key", "lin_api_[A-Za-z0-9]{40}"),
    Format("a NATS seed", "S[UAO][A-D][A-Z2-7]{55}"),
    Format("a Notion token", "ntn_[A-Za-z0-9]{40,}"),
    Format("an npm token", "npm_[A-Za-z0-9]{36,}"),
    Format("an NVIDIA key", r"nvapi-[\w-]{60,}", _not_words),
    Format("a Perplexity key", "pplx-[A-Za-z0-9]{40,}"),
    Format("a PyPI token", r"pypi-AgE[\w-]{50,}"),
    Format("a SendGrid key", r"SG\.[\w-]{22}\.[\w-]{43}"),
    Format("a Shopify token", "shp(?:at|ca|pa|ss)_[a-fA-F0-9]{32}"),
    Format("a Slack token", r"(?:xox[abeprs]|xapp)-\d[A-Za-z0-9-]{16,}"),
    Format("a Slack webhook", r"hooks\.slack\.com/services/T[A-Z0-9]+/B[A-Z0-9]+/([A-Za-z0-9]{20,})", is_word=False),
    Format("a Stripe key", "[sr]k_(?:live|test)_[A-Za-z0-9]{20,}|whsec_[A-Za-z0-9]{32,}"),
    Format("a Supabase key", r"sbp_[a-f0-9]{40}|sb_secret_[\w-]{30,}", _not_words),
    Format("a Tavily key", "tvly-(?:dev-|prod-)?[A-Za-z0-9]{32,}"),
    Format("a Telegram bot token", r"(\d{8,12}:AA[\w-]{32,})", is_word=False),
    Format("an xAI key", "xai-[A-Za-z0-9]{60,}"),
)

# A word also starts after an escape that ends in a letter or digit: \n, \u4e2d, %3D, or a terminal's colour code.
_WORD_START = r"(?:^|[^A-Za-z0-9]|\\[nrt]|\\u[0-9a-fA-F]{4}|%[0-9a-fA-F]{2}|\[[0-9;]*m)"


def _compile(pattern: bytes, *, capture: bool = True) -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.max_mem = 32 << 20
    options.never_capture = not capture
    options.log_errors = False
    return re2.compile(pattern, options)


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _spellings(value: str) -> set[bytes]:
    """As it is, in a JSON string, in a URL, and in base64: alone, or at any place in longer data."""
    raw = _utf8(value)
    texts = (json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1], quote(raw, safe=""), quote_plus(raw))
    inside = (b64encode(bytes(n) + raw)[(4 * n + 2) // 3 : 4 * (n + len(raw)) // 3] for n in range(3))
    return {raw, b64encode(raw).rstrip(b"="), *(each for each in inside if len(each) >= 8), *map(_utf8, texts)}


class Masker:
    """`named` are values to find beside the known formats."""

    def __init__(self, named: Iterable[str] = ()) -> None:
        self._named = sorted({spelling for value in named if value not in MASK for spelling in _spellings(value)})
        starts = ["".join(f"\\x{byte:02x}" for byte in value[:32]) for value in self._named]
        self._anything = _compile("|".join([form.pattern for form in FORMATS] + starts).encode(), capture=False)

    def suspect(self, data: bytes) -> bool:
        """False only if no UTF-8 text inside `data`, such as the strings of a msgpack value, holds a secret."""
        return self._anything.search(data) is not None

    def find(self, text: str) -> list[Secret]:
        """In order of position. They may overlap."""
        data = _utf8(text)
        return sorted([*self._find_named(data), *_find_formats(data)]) if self.suspect(data) else []

    def text(self, text: str) -> str:
        """`text` with a mask for each secret. Masking the result again changes nothing."""
        while secrets := self.find(text):  # a mask can give its neighbour the boundary that it lacked
            data, kept, position = _utf8(text), [], 0
            for start, end, _ in secrets:
                if start >= position:
                    kept.append(data[position:start])
                position = max(position, end)
            text = MASK.encode().join([*kept, data[position:]]).decode(errors="surrogatepass")
        return text

    def value(self, value: Any) -> Any:
        """A copy of a JSON value with every string masked, keys included."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        if not isinstance(value, dict):
            return value
        masked = {}
        for index, (key, item) in enumerate(value.items()):
            name = self.text(key)
            if name != key and (name in masked or name in value):
                name = f"{name} {index}"
            masked[name] = self.value(item)
        return masked

    def _find_named(self, data: bytes) -> Iterator[Secret]:
        for value in self._named:
            end = 0
            while (start := data.find(value, end)) >= 0:
                end = start + len(value)
                yield Secret(start, end, NAMED)


@cache
def _searches() -> list[tuple[Format, Any]]:
    return [(f, _compile((f"{_WORD_START}({f.pattern})" if f.is_word else f.pattern).encode())) for f in FORMATS]


def _find_formats(data: bytes) -> Iterator[Secret]:
    for form, search in _searches():
        group = min(search.groups, 1)
        for match in search.finditer(data):
            start, end = match.span(group)
            runs_on = form.is_word and data[end : end + 1].isalnum()
            if not runs_on and form.confirm(data[start:end], match):
                yield Secret(start, end, form.kind)
