import json
import random
from base64 import b64encode
from urllib.parse import quote

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bus_middleware.masking import MASK, Masker

NAMED = 'plum "otter"/4417'
MASKER = Masker([NAMED])


def noise(length, alphabet="abcdefghijkmnopqrstuvwxyzABCDEFGHJKLMNPQRSTUVWXYZ0123456789"):
    return "".join(random.Random(length).choices(alphabet, k=length))


def pem(label="RSA PRIVATE", between="\n", headers=()):
    lines = [f"-----BEGIN {label} KEY-----", *headers, noise(64), noise(65)[1:], "Ab3=", f"-----END {label} KEY-----"]
    return between.join(lines)


SECRETS = [
    "ghp" + "_" + noise(36),
    "github" + "_pat_" + noise(22) + "_" + noise(59),
    "AK" + "IA" + noise(16, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"),
    "sk" + "-" + noise(48),
    "sk" + "-" + noise(32, "0123456789abcdef"),
    "sk" + "-proj-" + "_".join(noise(n) for n in range(12, 19)),
    "sk" + "-ant-api03-" + noise(40) + "-" + noise(50),
    "xox" + "b-1234567890-1234567890123-" + noise(24),
    "AI" + "za" + noise(35),
    "sk" + "_live_" + noise(24),
    "glpat" + "-" + noise(20),
    "123456789" + ":AA" + noise(33),
    ".".join(["ey" + "J" + noise(20), "ey" + "J" + noise(30), noise(43)]),
    b64encode(b"123456789012345678").decode() + "." + noise(6) + "." + noise(38),
    "tvly" + "-dev-" + noise(32),
    pem(),
    pem("OPENSSH PRIVATE", "\r\n"),
    pem("PRIVATE", "\\n"),
    pem(between="\n    12→"),
    pem(headers=["Proc-Type: 4,ENCRYPTED", "DEK-Info: AES-128-CBC,0123ABCD", ""]),
    NAMED,
    quote(NAMED, safe=""),
    json.dumps(NAMED)[1:-1],
]
AROUND = [
    ("", ""),
    ("密钥是", "请保存"),
    ("ключ", "да"),
    ("KEY=", "\n"),
    ('"a\\n', '"'),
    ("\x1b[32m", "\x1b[0m"),
    ("a%3D", "&"),
]


@pytest.mark.parametrize("number", range(len(SECRETS)))
def test_a_secret_is_masked_whole_whatever_is_around_it(number):
    for before, after in AROUND:
        text = before + SECRETS[number] + after
        assert MASKER.text(text) == before + MASK + after
        assert MASKER.suspect(msgpack.packb({"a": [text]}))


@pytest.mark.parametrize("before", ["", "a", "a:"])
def test_a_named_value_is_found_anywhere_in_base64(before):
    assert MASKER.find(b64encode(f"{before}{NAMED}\n".encode()).decode())


def test_a_private_key_that_is_cut_off_is_masked_as_far_as_it_goes():
    assert MASKER.text(pem().partition("Ab3=")[0] + "[output cut]") == MASK + "\n[output cut]"


@pytest.mark.parametrize("password", ["hunter2", "p@ss:w0rd#1", "s%40fe", "123456", "$ecret!9", "密码abc"])
@pytest.mark.parametrize("start", ["postgres://app:", "redis://:", "https://me@example.com:"])
def test_only_the_password_of_a_url_is_masked(start, password):
    assert MASKER.text(f"见{start}{password}@db.example/app") == f"见{start}{MASK}@db.example/app"


@pytest.mark.parametrize(
    "text",
    [
        "disk-usage-report-for-january-2027 and sk-learn-tutorial-for-beginners-2027",
        "OPENAI_API_KEY=sk-your-api-key-goes-here-please, sk-" + "x" * 40,
        "task-" + noise(32),
        "commit " + noise(40, "0123456789abcdef") + " id 123e4567-e89b-12d3-a456-426614174000",
        "postgres://app:${DB_PASSWORD}@db postgres://app:$PW@db mysql://u:{password}@h amqp://u:<password>@h",
        "https://user:password@host redis://:%s@host postgres://postgres:postgres@localhost x://u:****@h",
        "https://example.com:8443/@scope/name ssh://git@example.com:22/a http://host:80?to=a@b.example",
        "打开http://localhost:3000，联系admin@example.com",
        'if line.startswith("-----BEGIN PRIVATE KEY-----"): strip_the_header("-----END PRIVATE KEY-----")',
        pem("PUBLIC"),
        pytest.param(b64encode(random.Random(1).randbytes(1_000_000)).decode(), id="base64"),
    ],
)
def test_text_that_only_resembles_a_secret_is_left_alone(text):
    assert MASKER.text(text) == text


def test_values_are_masked_at_any_depth_and_no_key_is_lost():
    value = {SECRETS[0]: 1, SECRETS[1]: 2, "token": "plain", "list": [{"a": NAMED}, None, 2**60]}
    assert MASKER.value(value) == {MASK: 1, f"{MASK} 1": 2, "token": "plain", "list": [{"a": MASK}, None, 2**60]}


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*SECRETS, MASK, "x://u:", "@h", " ", "a", "日", "-", "$"]), max_size=6).map("".join))
def test_masking_ends_and_leaves_nothing_to_find(text):
    masked = MASKER.text(text)
    assert MASKER.find(masked) == []
    assert NAMED not in masked


@pytest.mark.parametrize("show", [repr, lambda text: repr(text.encode())])
@pytest.mark.parametrize("before", ["", '"', "\x00"])
def test_a_secret_is_masked_as_python_prints_it(show, before):
    named, key = "it's-a-pässword-8841", "ghp_" + noise(36)
    masked = Masker([named]).text(show(f"{before}{key} {before}{named}"))
    assert masked.count(MASK) == 2
    assert "8841" not in masked


@pytest.mark.parametrize("cut", [1, 4, 20, 39])
def test_a_key_that_a_search_has_highlighted_in_part_is_masked(cut):
    key = "ghp_" + noise(36)
    line = f"a.txt: \x1b[01;31m\x1b[K{key[:cut]}\x1b[m\x1b[K{key[cut:]} \x1b[32mok\x1b[m"
    assert Masker().text(line) == f"a.txt: \x1b[01;31m\x1b[K{MASK} \x1b[32mok\x1b[m"
