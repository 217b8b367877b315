"""The forms by which a secret is known. Patterns are RE2, and run over UTF-8 bytes."""

import re
from base64 import b64decode
from collections.abc import Callable
from typing import Any, NamedTuple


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
    Format("a bus-middleware token", "busmw_[a-z]+_[a-f0-9]{48}", is_word=False),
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
