"""The forms of personal data. Patterns run over text whose digits, spaces and dashes have been made plain ASCII."""

import re
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Literal, NamedTuple

Kind = Literal["card", "email", "iban", "national", "phone"]


class Form(NamedTuple):
    kind: Kind
    what: str
    pattern: str
    """For Python's `re`, so it must be bounded or possessive. It is tried only at the start of a word."""
    hint: str
    """For RE2, over bytes. It is found wherever `pattern` is. A form with a `name` is hinted by that instead."""
    confirm: Callable[[str], bool]
    name: str = ""
    """A form that other numbers have too counts only after such a word, or under such a key."""
    stands_alone: bool = False
    """It does not count in a row of other numbers."""


_SIGNS = b"+()./- \t"
_DOUBLED = bytes.maketrans(b"0123456789", b"0246813579")


def _bare(text: str) -> str:
    return text.encode().translate(None, _SIGNS).decode()


def _passes_luhn(digits: str) -> bool:
    """stdnum's takes ten times as long, and a table of numbers has a candidate in every cell."""
    data = digits.encode()
    return (sum(data[::-2]) + sum(data[-2::-2].translate(_DOUBLED)) - ord("0") * len(data)) % 10 == 0


def _is_valid(module: str, text: str) -> bool:
    return bool(import_module(f"stdnum.{module}").is_valid(_bare(text).upper()))


_ISSUED = re.compile(
    r"""(4\d{3} | 5[1-5]\d\d | 222[1-9] | 22[3-9]\d | 2[3-6]\d\d | 27[01]\d | 2720 | 220[0-4]  # Visa, Mastercard, Mir
       | 6011 | 64[4-9]\d | 6[25]\d\d | 352[89] | 35[3-8]\d) \d{12}  # Discover, UnionPay, JCB
       | 3[47]\d{13} | (30[0-5] | 3[68]\d) \d{11} | 62\d{17}  # American Express, Diners Club, long UnionPay""",
    re.VERBOSE,
)


def _is_card(text: str) -> bool:
    return bool(_ISSUED.fullmatch(digits := _bare(text))) and _passes_luhn(digits)


def _is_named_card(text: str) -> bool:
    return 13 <= len(digits := _bare(text)) <= 19 and _passes_luhn(digits)


@cache
def _iban_length(country: str) -> int:
    layout = import_module("stdnum.numdb").get("iban").info(country)[0][1].get("bban", "")
    return 4 + sum(map(int, re.findall(r"\d+", layout)))


def _is_iban(text: str) -> bool:
    if len(_bare(text)) != _iban_length(text[:2].upper()):
        return False
    return bool(import_module("stdnum.iban").is_valid(text, check_country=False))


# An account on a server, an address that no person has, and a file such as icon@2x.png or getty@tty1.service.
_NOT_A_MAILBOX = re.compile(
    r"(?i)(?:git|hg|no-?reply|do-?not-?reply)@.*"
    r"|.*\.(?:png|jpe?g|gif|svg|webp|avif|ico|[cm]?js|jsx|tsx?|json|css|html|ya?ml|txt|tgz|gz|patch|service|socket)"
    r"|.*@v?\d+\.\d+\.\d+\W.*"
)
_NOT_A_PHONE = re.compile(
    r"\+?(?:\d+\.\d+|\d{1,3}(?:\.\d{1,3}){3}|\d{4}([.-])\d\d\1\d\d|\d\d[.-]\d\d[.-]\d{4})(?: .*)?"
)


def _is_international(text: str) -> bool:
    digits = _bare(text.replace("(0)", ""))
    longest = 13 if text[1:].isdigit() else 15
    fits = len(digits) == 11 if digits[0] in "17" else 10 <= len(digits) <= longest
    is_integer = len(digits) == 10 and text[1:].isdigit() and digits[:2] not in ("45", "47", "65")
    return fits and not is_integer and not _NOT_A_PHONE.fullmatch(text)


def _is_domestic(text: str) -> bool:
    return 10 <= len(_bare(text)) <= 12 and not _NOT_A_PHONE.fullmatch(text)


def _is_named_phone(text: str) -> bool:
    return 7 <= len(_bare(text)) <= 15 and not _NOT_A_PHONE.fullmatch(text)


def _always(text: str) -> bool:
    return True


def _national(what: str, module: str, pattern: str, name: str = "", *, stands_alone: bool = False) -> Form:
    return Form("national", what, pattern, pattern, partial(_is_valid, module), name, stands_alone)


def _phone(pattern: str, confirm: Callable[[str], bool] = _always, *, stands_alone: bool = False) -> Form:
    return Form("phone", "a phone number", pattern, pattern, confirm, "", stands_alone)


def _grouped(length: int) -> str:
    return rf"\d(?:[ .-]?\d){{{length - 1}}}"


_GAP = r"(?: ?- ?|  ?|[.\t])"
_CARD = (
    rf"[2-6]\d{{3}}(?:\d{{10,15}}|{_GAP}\d{{6}}{_GAP}\d{{4,5}}|(?:{_GAP}\d{{4}}){{2}}{_GAP}\d{{2,4}}(?:{_GAP}\d{{3}})?)"
)
_IBAN_START = r"[A-Za-z]{2}\d\d(?:[ -]?[A-Za-z0-9]{4}){2}"
_LETTER = "A-Za-z0-9À-ÖØ-öø-ɏЀ-ӿ"  # scripts that put spaces between words
_EMAIL = (
    rf"[{_LETTER}](?:[{_LETTER}_.+-]|'(?=[a-zA-Z])){{0,63}}+(?:@|%40)"
    rf"(?:[{_LETTER}][{_LETTER}-]{{0,62}}+\.){{1,8}}(?:xn--[a-z0-9-]{{2,59}}+|[A-Za-z]{{2,24}}+|рф)"
    r"(?:(?!\()|(?<=\.com)|(?<=\.org)|(?<=\.net)|(?<=\.[a-z]{2}))"  # `a@b.dot(c)` is code
)
_CARD_NAME = "card|cc|pan|visa|amex|卡|カード"
_PHONE_NAME = "phone|tel|telefone?|mobile?|cell|fax|whatsapp|msisdn|call me|text me|电话|電話|手机|手機|携帯"

FORMS = (
    Form("card", "a card number", _CARD, _CARD, _is_card),
    Form("card", "a card number", r"[2-68](?:[ .-]?\d){12,18}", "", _is_named_card, _CARD_NAME),
    Form(
        "iban",
        "an IBAN",
        rf"{_IBAN_START}(?:[ -]?[A-Za-z0-9]{{4}}){{0,5}}(?:[ -]?[A-Za-z0-9]{{1,3}})?",
        r"[A-Za-z]{2}\d\d(?:(?:[ -]?[A-Z0-9]){11}|(?:[ -]?\d){11}|(?:[ -]?[a-z]){4}(?:[ -]?\d){6})",
        _is_iban,
    ),
    Form(
        "email",
        "an e-mail address",
        _EMAIL,
        r"(?:@|%40)[A-Za-z0-9\x80-\xff-]+\.[A-Za-z0-9\x80-\xff]",
        lambda text: not _NOT_A_MAILBOX.fullmatch(text),
    ),
    Form(
        "phone",
        "a phone number",
        r"(?:\+|\(\+)[1-9](?:(?:[ .-]?\(|\)[ .-]?|[ ./-])?\d){7,15}",
        r"\+[1-9](?:[ ()./-]{0,2}\d){7}",
        _is_international,
    ),
    # North America, then countries whose numbers start with 0, then China's mobiles.
    _phone(r"(?:1[ -]?)?\([2-9]\d\d\)[ -]?\d{3}[ .-]?\d{4}"),
    _phone(r"(?:1-)?[2-9]\d\d-\d{3}-\d{4}|(?:1\.)?[2-9]\d\d\.\d{3}\.\d{4}"),
    _phone(r"(?:1 )?[2-9]\d\d [2-9]\d\d[ -]\d{4}", stands_alone=True),
    _phone(r"(?:\(0[1-9]\d{0,3}\) ?|0[1-9]\d{0,3}[ -])(?:\d{3,4}[ -]\d{3,4}|\d{6,8})", _is_domestic, stands_alone=True),
    _phone(r"0[1-9](?:(?: \d\d){4}|(?:\.\d\d){4})", stands_alone=True),
    _phone(r"1[3-9]\d[ -]\d{4}[ -]\d{4}", stands_alone=True),
    Form("phone", "a phone number", r"[+(]?\d(?:[ ()./-]{0,2}\d){6,14}", "", _is_named_phone, _PHONE_NAME),
    _national("a US Social Security number", "us.ssn", r"\d{3}-\d\d-\d{4}"),
    _national("a US Social Security number", "us.ssn", r"\d{3} \d\d \d{4}", stands_alone=True),
    _national("a US Social Security number", "us.ssn", _grouped(9), "ssn|social[ _-]?security"),
    _national("a US taxpayer number", "us.itin", r"9\d\d-\d\d-\d{4}"),
    _national("a Canadian social insurance number", "ca.sin", _grouped(9), "sin|social[ _-]?insurance"),
    _national("a Brazilian CPF", "br.cpf", r"\d{3}\.\d{3}\.\d{3}-\d\d"),
    _national("a Brazilian CPF", "br.cpf", _grouped(11), "cpf"),
    # stdnum's `cn.ric` raises KeyError for a district that it does not know.
    _national("a Chinese resident number", "iso7064.mod_11_2", r"[1-8]\d{5} ?(?:19|20)\d\d[01]\d[0-3]\d ?\d{3}[\dXx]"),
    _national("a Korean resident number", "kr.rrn", r"\d\d[01]\d[0-3]\d-\d{7}"),
    _national("a Japanese individual number", "jp.in_", _grouped(12), "マイナンバー|個人番号"),
    _national("an Aadhaar number", "in_.aadhaar", r"[2-9]\d{3} \d{4} \d{4}", stands_alone=True),
    _national("an Aadhaar number", "in_.aadhaar", _grouped(12), "aadhaa?r"),
    _national("an NHS number", "gb.nhs", _grouped(10), "nhs"),
    _national("a French social security number", "fr.nir", r"[12] \d\d \d\d \d[\dAB] \d{3} \d{3} \d\d"),
    _national("a French social security number", "fr.nir", _grouped(15), "nir|insee"),
    _national("a German tax number", "de.idnr", _grouped(11), "idnr|steuer[ _-]?id"),
    _national("a Spanish DNI", "es.dni", r"\d{8}-?[A-Z]"),
    _national("a Spanish NIE", "es.nie", r"[XYZ]-?\d{7}-?[A-Z]"),
    _national("an Italian tax code", "it.codicefiscale", r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]"),
    _national("a Dutch BSN", "nl.bsn", _grouped(9), "bsn"),
    _national("a Polish PESEL", "pl.pesel", _grouped(11), "pesel"),
    Form(
        "national",
        "a UK National Insurance number",
        r"[A-CEGHJ-PR-TW-Z][A-CEGHJ-NPR-TW-Z](?: ?\d\d){3} ?[A-D]",
        r"[A-Z]{2}(?: ?\d\d){3} ?[A-D]",
        _always,
    ),
)
