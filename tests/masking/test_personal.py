import json
import random
import uuid
from typing import get_args

import pytest
from stdnum import luhn

from bus_middleware.masking import MASK, Masker, PersonalRule, quote_masker
from bus_middleware.masking.personal_forms import Kind
from bus_middleware.protocol.codec import pack

CARD = "4111111111111111"


def masker(kinds=(), **patterns):
    return Masker(personal=[PersonalRule(tuple(kinds), tuple(patterns.items()), ())], secrets=False)


ALL = masker(get_args(Kind))
WRITTEN = {
    "card": [
        *(CARD, "4111 1111 1111 1111", "5555-5555-5555-4444", "3782 822463 10005", "378282246310005"),
        *("4111.1111.1111.1111", "4111 - 1111 - 1111 - 1111", "30569309025904", "6205 5000 0000 0000 004"),
        *(
            "４１１１　１１１１　１１１１　１１１１",
            "4111\xa01111\xa01111\xa01111",
            "4111\u20111111\u20111111\u20111111",
        ),
    ],
    "iban": ["DE89370400440532013000", "GB82 WEST 1234 5698 7654 32", "nl91abna0417164300", "BE68 5390 0754 7034"],
    "email": ["ann@example.com", "a.o'neil+x@mail.example.co.uk", "jörg@müller.de", "ann%40example.com", "a＠b.cn"],
    "phone": [
        *("+14155552671", "+1 (415) 555-2671", "(415) 555-2671", "415-555-2671", "415.555.2671", "415 555 2671"),
        "1 415 555 2671",
        *("+44 (0)20 7946 0958", "020 7946 0958", "+49 30 12345678", "06 12 34 56 78", "+86 138 1234 5678"),
        *("138-1234-5678", "０９０ー１２３４ー５６７８"),
    ],
    "national": [
        *("536-90-4399", "536 90 4399", "912-90-3456", "11010519491231002X", "390.533.447-05", "54362315K"),
        *("X2482300W", "RCCMNL83S18D969H", "AB 12 34 56 C", "971013-9019902", "2341 2341 2346"),
        "2 95 10 99 126 111 93",
    ],
}
AROUND = ["{}", "It is {}.", "是{}吧", '"a\\n{}\\n"', "7,{},x", "?q=a%20{}&b", "\x1b[31m{}\x1b[m", "<{}> and then"]
AROUND += ["on file at {}", "_{}_", "__{}__", "{}(work)"]


@pytest.mark.parametrize(("kind", "text"), [(kind, text) for kind, texts in WRITTEN.items() for text in texts])
def test_each_kind_is_masked_whole_as_people_write_it(kind, text):
    for around in AROUND:
        assert ALL.text(around.format(text)) == around.format(MASK)
    assert ONLY[kind].text(text) == MASK
    assert ONLY[kind].suspect(pack(["x" * 65 + " " + text, 65]))
    assert kind == "email" or ONLY["email"].text(text) == text


ONLY = {kind: masker([kind]) for kind in WRITTEN}


@pytest.mark.parametrize(
    ("value", "masked"),
    [
        ({"a": int(CARD), "b": [float(CARD)], "c": 5}, {"a": MASK, "b": [MASK], "c": 5}),
        ({"card_id": CARD, "id": "4111 1111 1111 1111"}, {"card_id": MASK, "id": MASK}),
        ({"homePhone": 4155552671, "ssn": "536904399"}, {"homePhone": MASK, "ssn": MASK}),
        ({"name": "Mobile number", "value": "555 2671"}, {"name": "Mobile number", "value": MASK}),
        ({"cardNumber": "6759649826438453"}, {"cardNumber": MASK}),
        ([{"text": "4155552671"}, {"phone": "4155552671"}], [{"text": MASK}, {"phone": MASK}]),
        ({"phone_number": ["4155552671"], "ssn": [536904399]}, {"phone_number": [MASK], "ssn": [MASK]}),
        ({"phone": {"home": "4155552671", "id": 12345678}}, {"phone": {"home": MASK, "id": 12345678}}),
        ({"phone2": "4155552671", "order": {"number": CARD}}, {"phone2": MASK, "order": {"number": MASK}}),
        ("415-555-2671x12", f"{MASK}x12"),
        ({"ann@example.com": 1}, {MASK: 1}),
        ("手机号：13812345678", f"手机号：{MASK}"),
        ("4111 1111 1111 1111 123 12/27", f"{MASK} 123 12/27"),
        ("2027 4111 1111 1111 1111 5555 5555 5555 4444", f"2027 {MASK} {MASK}"),
        ("BE68 5390 0754 7034 from Anna", f"{MASK} from Anna"),
        ("+1 415 555 2671 2027", f"{MASK} 2027"),
        (f"{CARD}.0", f"{MASK}.0"),
        ("\x1b[31m4111\x1b[m111111111111 \ud800", f"\x1b[31m{MASK} \ud800"),
    ],
    ids=ascii,
)
def test_numbers_names_and_neighbours(value, masked):
    assert ALL.value(value) == masked
    assert isinstance(value, str) or ALL.suspect(pack(value))


@pytest.mark.parametrize(
    "value",
    [
        *("4111111111111112", "DE89370400440532013001", "000-12-3456", "110105194912310021", f"0.{CARD}", f"x_{CARD}"),
        *("2027-01-02 09:00:00+08:00", "20270102090000", "01-02-2027 1030", "+2027-01-02 10", "1.2.3+20270102090000"),
        *("192.168.100.200", "+37.77492951", "$1,234,567.89", "+2147483647", "978-0-306-40615-7", "100 200 300 4000"),
        *("41111111-1111-1111-1111-111111111111", "00 01 02 03 04 05", "13812345678", "hotel: 4155552671"),
        {"createdAt": int(CARD), "sent_at": CARD},
        {"channel": "whatsapp", "sent": 1798855200000},
        *("git@github.com:a/b", "icon@2x.png", "react@18.2.0", "+@pytest.mark", "a\\n@app.route", "ssh://me@host.com"),
        *({"order_id": CARD}, {"userIds": [1, int(CARD)]}, {"phoneNumberId": "106540352242922"}, f'"traceId": {CARD}'),
    ],
    ids=ascii,
)
def test_what_only_looks_like_it_is_left(value):
    assert ALL.value(value) == value


def test_no_timestamp_or_uuid_is_taken_for_personal_data():
    chance = random.Random(1)
    times = [chance.randrange(10**9 * unit, 2 * 10**9 * unit) for unit in (1, 10**3, 10**6, 10**9) for _ in range(200)]
    values = [*times, *(str(uuid.UUID(int=chance.getrandbits(128))) for _ in range(2000))]
    assert ALL.value([values, json.dumps(values)]) == [values, json.dumps(values)]


@pytest.mark.parametrize(
    "pattern", [r"EMP-\d{6}", r"^EMP-\d{6}$", r"\b[^\s^]MP-[[:digit:]$]+\b", r"(?i)\Aemp\Q-\E\d+\z"]
)
def test_a_pattern_is_found_in_packed_data_and_in_full_width(pattern):
    badges = masker(badge=pattern)
    for badge in ("EMP-123456", "ＥＭＰ－１２３４５６"):
        assert badges.suspect(pack([65, badge, 65])) and badges.text(badge) == MASK


def test_masking_ends_whatever_the_pattern():
    assert masker(code="[A-Z]{8}").text("a ABCDEFGH b") == f"a {MASK} b"
    assert masker(code=r"\b\d{3}").text("1" * 30_000) == MASK
    assert masker(name=r"员工\p{Han}{2}").text("是员工张三。") == f"是{MASK}。"


def test_a_cut_quote_is_masked_but_not_the_words_of_an_address():
    said = {"warnings": f"{CARD[:12]}… goes to example.com"}
    assert quote_masker([CARD, "warnings@example.com"], ALL)(said) == {"warnings": f"{MASK}… goes to example.com"}


def test_no_near_miss_raises_or_escapes_the_quick_search():
    chance, written = random.Random(1), [text for texts in WRITTEN.values() for text in texts]
    for _ in range(1000):
        text = "".join(chance.choice("0123456789 ") if chance.random() < 0.1 else c for c in chance.choice(written))
        value = {chance.choice(["a", "phone", "ssn", "cc"]): text, "z": 97}
        assert ALL.value(value) == value or ALL.suspect(pack(value))


@pytest.mark.parametrize("start", ["", ".", "a.", "\\n", "\\u00e9", "%2F", "中"])
@pytest.mark.parametrize("end", ["", ".", ".0", ".a", "x12", "ext1"])
def test_a_number_is_found_at_every_kind_of_boundary_in_a_string_of_any_length(start, end):
    for text in (CARD, "536-90-4399", "415 555 2671"):
        assert ALL.text(f"{start}{text}{end}") == f"{start}{MASK}{end}"
    # The last byte of a length may be that of a digit, a letter or a point.
    for length in (0, *map(ord, "1a."), 0x131, 0x10061):
        assert ALL.suspect(pack([f"{start}{CARD}{end}".ljust(length), ord("1")]))


def test_a_table_of_fractions_is_cleared_by_the_quick_search():
    chance = random.Random(1)
    assert not ALL.suspect(pack(",".join(str(chance.uniform(-500, 500)) for _ in range(1000))))


def test_the_card_check_agrees_with_stdnum():
    for number in map(str, range(int(CARD), int(CARD) + 300 * 987_654_321_987, 987_654_321_987)):
        assert (ALL.text(number) == MASK) == luhn.is_valid(number)


def test_a_find_is_whole_wherever_it_lies_in_a_long_text():
    for length in range(4060, 4100):
        text = f"{'文' * length} tel: 5552671, {CARD} ann.lee@example.com {CARD}1"
        assert ALL.text(text)[length:] == f" tel: {MASK}, {MASK} {MASK} {CARD}1"


@pytest.mark.parametrize(
    ("name", "number"),
    [
        *(("SIN", "123456782"), ("cpf", "39053344705"), ("マイナンバー", "621498320257"), ("aadhaar", "234123412346")),
        *(("NHS number", "9434765919"), ("nir", "295109912611193"), ("Steuer-ID", "36574261809")),
        *(("bsn", "111222333"), ("pesel", "44051401359")),
    ],
)
def test_a_plain_national_number_needs_its_name_and_its_checksum(name, number):
    wrong = f"{number[:-1]}{(int(number[-1]) + 1) % 10}"
    assert ALL.value([{name: int(number)}, f"{name}: {number}"]) == [{name: MASK}, f"{name}: {MASK}"]
    assert ALL.value([number, {name: wrong}]) == [number, {name: wrong}]
