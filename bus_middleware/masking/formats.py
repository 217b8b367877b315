"""The forms by which a secret is known from its value alone. Patterns are RE2, and run over UTF-8 bytes."""

from collections.abc import Callable
from typing import Any, NamedTuple

from bus_middleware.masking.lookalikes import (
    is_discord_token,
    is_old_vault_token,
    is_password,
    is_random,
    not_filler,
    not_in_base64,
    not_placeholder,
    not_words,
)

Confirm = Callable[[bytes, Any], bool]


class Format(NamedTuple):
    kind: str
    pattern: str
    """Its first group, or else all of it, is the secret."""
    hint: str
    """A pattern that is found wherever `pattern` is. All hints are compiled at start-up, so each is kept short."""
    confirm: Confirm = not_filler
    is_word: bool = True
    """Whether it must start and end at a word's boundary, which keeps it from being found in base64 data."""


# A word also starts after an escape that ends in a letter or digit: \n, \x00, \u4e2d, %3D, or a terminal's colour code.
WORD_START = r"(?:^|[^A-Za-z0-9]|\\[nrt]|\\u[0-9a-fA-F]{4}|(?:%|\\x)[0-9a-fA-F]{2}|\[[0-9;]*m)"
# In msgpack a string follows its length, whose last byte may be that of a letter.
PACKED_LENGTH = r"(?s:\xd9.|\xda..|\xdb....)"
_PACKED_WORD_START = f"(?:{WORD_START}|{PACKED_LENGTH})"
_HINT_LENGTH = 16  # of a prefix's pattern and the characters after it

_HEX = "[a-fA-F0-9]"
_UPPER = "[A-Z0-9]"
_ALNUM = "[A-Za-z0-9]"
_BASE64 = "[A-Za-z0-9+/]"
_URLSAFE = r"[\w-]"
_PADDED = r"[\w=-]"
_DOTTED = r"[\w=.-]"
_PADDING = "={0,3}"


def _exactly(
    kind: str, prefix: str, alphabet: str, length: int, tail: str = "", confirm: Confirm = not_filler
) -> Format:
    """A prefix, then `length` characters of the alphabet, then the pattern `tail`."""
    hinted = min(length, max(_HINT_LENGTH - len(prefix), 8))
    return Format(kind, f"(?:{prefix}){alphabet}{{{length}}}{tail}", f"(?:{prefix}){alphabet}{{{hinted}}}", confirm)


def _at_least(
    kind: str, prefix: str, alphabet: str, length: int, tail: str = "", confirm: Confirm = not_filler
) -> Format:
    return _exactly(kind, prefix, alphabet, length, f"{alphabet}*{tail}", confirm)


def _whole(kind: str, pattern: str, confirm: Confirm = not_filler) -> Format:
    """For a start so common that a shorter hint would be found in ordinary text."""
    return Format(kind, pattern, pattern, confirm)


def _webhook(kind: str, address: str, secret: str) -> Format:
    return Format(kind, f"{address}({secret})", address, is_word=False)


# Between a key's lines there may be quotes, escaped line ends, line numbers or a diff's signs.
_GAP = r"(?:[^A-Za-z]|\\[nrt])*"
_PEM_TEXT = "[A-Za-z0-9+/=]"
_ARMOUR = "[A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_PEM_HEADERS = rf"(?:{_GAP}(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{{0,80}})*"
_PEM_LINES = rf"{_GAP}(?:{_PEM_TEXT}{{32,}}|(?:MI|MH|MC|b3Bl){_PEM_TEXT}{{6,}})(?:{_GAP}{_PEM_TEXT}{{16,}})*"
_PEM_END = rf"(?:{_GAP}{_PEM_TEXT}+){{0,3}}?{_GAP}-----END {_ARMOUR}"
_PEM_SHORT = rf"\s+{_PEM_TEXT}{{8,}}\s+-----END {_ARMOUR}"
_PEM = f"-----BEGIN {_ARMOUR}(?:{_PEM_HEADERS}{_PEM_LINES}(?:{_PEM_END})?|{_PEM_SHORT})"

_URL_PASSWORD = r"""://[^\s/:?#"'<>\[\]]*:([^\s/"'`<>]+)@[^\s/"'@]"""
_TELEGRAM = r"\d{8,12}:AA[\w-]{32,}"
_DISCORD = rf"[MNO]{_ALNUM}{{23,27}}\.[\w-]{{6}}\.[\w-]{{27,38}}"
_OLD_VAULT = rf"s\.{_ALNUM}{{24}}"
_ENCODED_WEB_TOKEN = "ZXlK(?:aGJHY2lP|MGVYQWlP|cmFXUWlP|NE5[XY])"  # its header starts with alg, typ, kid or x5…
_GITLAB_PREFIX = "gl(?:pat|ptt|rt|dt|ft|cbt|ffct|imt|agent|oas|soat)-"
_GITLAB_ROUTE = r"(?:\.(?:[0-9a-z]{2}\.)?[0-9a-z]{9})?"

AWS_KEY_ID = _whole("an AWS access key", f"(?:AKIA|ASIA|ABIA|ACCA|A3T{_UPPER}){_UPPER}{{16}}")

FORMATS = (
    Format("a private key", _PEM, f"-----BEGIN {_ARMOUR}", lambda key, match: True, is_word=False),
    Format("a password in a URL", _URL_PASSWORD, _URL_PASSWORD, is_password, is_word=False),
    _exactly("a 1Password secret key", "A3-", _UPPER, 6, f"-{_UPPER}{{6}}-?{_UPPER}{{5}}(?:-{_UPPER}{{5}}){{3}}"),
    _at_least("a 1Password token", "ops_eyJ", "[A-Za-z0-9+/_-]", 200, _PADDING),
    _exactly("a 42 client secret", "s-s4t2(?:ud|af)-", _HEX, 64),
    _exactly("an Adobe client secret", "p8e-", _URLSAFE, 32, confirm=not_words),
    _exactly("an age key", "AGE-SECRET-KEY-1", _UPPER, 58),
    Format("an Airtable token", rf"pat{_ALNUM}{{14}}\.{_HEX}{{64}}", rf"pat{_ALNUM}{{14}}\.{_HEX}{{8}}"),
    _exactly("an Alibaba Cloud key", "LTAI", _ALNUM, 20),
    _whole("an API key (sk-)", r"sk-[\w-]{20,}", not_words),
    _exactly("an Artifactory key", "AKCp", _ALNUM, 69),
    _exactly("an Artifactory token", "cmVmd", _ALNUM, 59),
    _at_least("an Atlassian token", "ATATT3", _PADDED, 150),
    Format(
        "an Authress key",
        rf"(?:sc|ext|scauth|authress)_{_ALNUM}{{5,30}}\.{_ALNUM}{{4,6}}\.acc[_-][\w-]{{10,32}}\.[\w+/=-]{{30,}}",
        r"\.acc[_-][\w-]{10}",
    ),
    AWS_KEY_ID,
    _at_least("an AWS Bedrock key", "ABSK", _BASE64, 100, _PADDING, not_in_base64),
    _at_least("an AWS Bedrock key", "bedrock-api-key-", _BASE64, 28, _PADDING),
    _at_least("an AWS session token", "IQoJb3JpZ2lu|F[Qw]o[DG]ZXIvYXdz", _BASE64, 100, _PADDING),
    Format("an Azure client secret", r"[\w~.]{3}\dQ~[\w~.-]{31,34}", r"\dQ~[\w~.-]{8}"),
    _exactly("a Brevo key", "xkeysib-", _HEX, 64, f"-{_ALNUM}{{16}}"),
    Format("a bus-middleware token", "busmw_[a-z]+_[a-f0-9]{48}", "busmw_[a-z]+_[a-f0-9]{8}", is_word=False),
    _whole("a ClickHouse key", f"4b1d{_ALNUM}{{38}}", not_in_base64),
    _exactly("a Clojars token", "(?i:clojars)_", _ALNUM, 60),
    _exactly("a Cloudflare origin key", r"v1\.0-", _HEX, 24, f"-{_HEX}{{146}}"),
    _exactly("a Databricks token", "dapi", _HEX, 32, r"(?:-\d)?"),
    _exactly("a Defined Networking key", "dnkey-", _PADDED, 26, f"-{_PADDED}{{52}}"),
    _exactly("a DigitalOcean token", "do[opr]_v1_", _HEX, 64),
    Format("a Discord bot token", _DISCORD, rf"{_ALNUM}{{20}}\.[\w-]{{6}}\.[\w-]{{27}}", is_discord_token),
    _webhook("a Discord webhook", r"discord(?:app)?\.com/api/webhooks/\d+/", r"[\w-]{60,}"),
    _at_least("a Docker token", "dckr_pat_", _URLSAFE, 24),
    _at_least("a Doppler token", r"dp\.(?:pt|ct|sa|st(?:\.[a-z0-9_-]+)?)\.", _ALNUM, 40),
    _exactly("a Duffel token", "duffel_(?:test|live)_", _PADDED, 43),
    _exactly("a Dynatrace token", r"dt0c01\.", _ALNUM, 24, rf"\.{_ALNUM}{{64}}"),
    _exactly("an EasyPost key", "EZ[AT]K", _ALNUM, 54),
    Format("a Facebook token", f"EAA[CM]{_ALNUM}{{100,}}", f"EAA[CM]{_ALNUM}{{32}}", not_in_base64),
    Format("a Facebook token", r"\d{15,16}[|%][\w-]{27,40}", r"\d{15}[|%][\w-]{8}", not_words),
    _exactly("a Firecrawl key", "fc-", "[a-f0-9]", 32),
    _at_least("a Flutterwave key", "FLWSECK(?:_TEST)?-", _ALNUM, 12, "(?:-X)?"),
    _exactly("a Fly.io token", "fo1_", _URLSAFE, 43, confirm=not_placeholder),
    _at_least("a Fly.io token", "fm(?:1a|1r|2)_", _BASE64, 100, _PADDING),
    _exactly("a Frame.io token", "fio-u-", _PADDED, 64),
    _at_least("a GitHub token", "gh[opsur]_", _ALNUM, 30),
    _at_least("a GitHub token", "github_pat_", r"\w", 40),
    _at_least("a GitLab token", _GITLAB_PREFIX, _URLSAFE, 20, _GITLAB_ROUTE, not_placeholder),
    _at_least("a GitLab token", "GR1348941", _URLSAFE, 20),
    _exactly("a Google key", "AIza", _URLSAFE, 35),
    _exactly("a Google key", "GOCSPX-", _URLSAFE, 28),
    _at_least("a Google key", r"ya29\.", _URLSAFE, 30),
    _at_least("a Grafana key", "eyJrIjoi", _BASE64, 70, _PADDING),
    _at_least("a Grafana token", "glc_", _BASE64, 32, _PADDING, is_random),
    _exactly("a Grafana token", "glsa_", _ALNUM, 32, f"_{_HEX}{{8}}"),
    _at_least("a Groq key", "gsk_", _ALNUM, 48),
    Format("a Harness token", rf"[ps]at\.[\w-]{{22}}\.{_ALNUM}{{24}}\.{_ALNUM}{{20}}", r"[ps]at\.[\w-]{22}\."),
    _exactly("a Heroku key", "HRKU-", _URLSAFE, 60),
    _at_least("a Hugging Face token", "hf_|api_org_", _ALNUM, 34),
    _exactly("an Infracost key", "ico-", _ALNUM, 32),
    _at_least("a JSON Web Token", "eyJ", _URLSAFE, 10, r"\.eyJ[\w-]{8,}\.[\w-]{16,}"),
    _at_least("a JSON Web Token in base64", _ENCODED_WEB_TOKEN, "[A-Za-z0-9+/_-]", 40, _PADDING),
    _exactly("a Linear key", "lin_api_", _ALNUM, 40),
    Format("a MaxMind key", f"{_ALNUM}{{6}}_{_ALNUM}{{29}}_mmk", "_mmk"),
    _webhook(
        "a Microsoft Teams webhook", r"\.webhook\.office\.com/webhookb2/", r"[\w@-]+/IncomingWebhook/\w{32}/[\w/-]{36,}"
    ),
    _whole("a NATS seed", "S[UAO][A-D][A-Z2-7]{55}"),
    _at_least("a New Relic key", "NR(?:AK|II)-", _URLSAFE, 27),
    _at_least("a Notion token", "ntn_", _ALNUM, 40),
    _at_least("an npm token", "npm_", _ALNUM, 36),
    _at_least("an NVIDIA key", "nvapi-", _URLSAFE, 60, confirm=not_placeholder),
    _exactly("an Octopus Deploy key", "API-", _UPPER, 26),
    _exactly("an OpenShift token", "sha256~", _URLSAFE, 43),
    _at_least("a Perplexity key", "pplx-", _ALNUM, 40),
    _at_least("a PlanetScale token", "pscale_(?:tkn|oauth|pw)_", _DOTTED, 32, confirm=not_placeholder),
    _exactly("a Postman key", "PMAK-", _HEX, 24, f"-{_HEX}{{34}}"),
    _exactly("a Prefect key", "pn[ub]_", _ALNUM, 36),
    _exactly("a Pulumi token", "pul-", _HEX, 40),
    _at_least("a PyPI token", "pypi-AgE", _URLSAFE, 50),
    _exactly("a ReadMe key", "rdme_", _ALNUM, 70),
    _exactly("a RubyGems key", "rubygems_", _HEX, 48),
    _exactly("a Scalingo token", "tk-us-", _URLSAFE, 48),
    _exactly("a SendGrid key", r"SG\.", _DOTTED, 66, confirm=is_random),
    _at_least("a Sentry token", "sntrys_eyJ", _BASE64, 30, f"{_PADDING}_{_BASE64}{{43}}"),
    _exactly("a Sentry token", "sntryu_", _HEX, 64),
    _exactly("a SettleMint token", "sm_[aps]at_", _ALNUM, 16),
    _exactly("a Shippo token", "shippo_(?:live|test)_", _HEX, 40),
    _exactly("a Shopify token", "shp(?:at|ca|pa|ss)_", _HEX, 32),
    _at_least("a Slack token", r"(?:(?:xoxe\.)?xox[abeoprs]|xapp)-\d", "[A-Za-z0-9-]", 16),
    _at_least("a Slack token", r"xox[ar]-(?:\d-)?", _ALNUM, 8, confirm=is_random),
    _webhook("a Slack webhook", r"hooks\.slack\.com/services/T[A-Z0-9]+/B[A-Z0-9]+/", f"{_ALNUM}{{20,}}"),
    _webhook("a Slack webhook", r"hooks\.slack\.com/(?:workflows|triggers)/", f"{_BASE64}{{43,}}"),
    _exactly("a Sourcegraph token", f"sgp_(?:{_HEX}{{16}}_|local_)?", _HEX, 40),
    _at_least("a Square token", "sq0(?:atp|csp)-", _URLSAFE, 22),
    Format("a Square token", r"EAAA[\w-]{22,60}", rf"{_PACKED_WORD_START}EAAA[\w-]{{22}}", not_in_base64),
    _at_least("a Stripe key", "[sr]k_(?:live|test|prod)_", _ALNUM, 20),
    _at_least("a Stripe key", "whsec_", _ALNUM, 32),
    _exactly("a Supabase key", "sbp_", "[a-f0-9]", 40),
    _at_least("a Supabase key", "sb_secret_", _URLSAFE, 30, confirm=not_words),
    _at_least("a Tavily key", "tvly-(?:dev-|prod-)?", _ALNUM, 32),
    Format("a Telegram bot token", _TELEGRAM, r"\d:AA[\w-]{8}", is_word=False),
    Format("a Terraform token", rf"{_ALNUM}{{14}}\.atlasv1\.{_PADDED}{{60,}}", r"\.atlasv1\."),
    _exactly("a Twilio key", "SK", _HEX, 32),
    _at_least("a Vault token", r"hv[sbr]\.", _URLSAFE, 24, confirm=not_words),
    Format("a Vault token", _OLD_VAULT, _PACKED_WORD_START + _OLD_VAULT, is_old_vault_token),
    _at_least("an xAI key", "xai-", _ALNUM, 60),
)
