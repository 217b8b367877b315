import random
import string
from base64 import b64encode

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bus_middleware.masking import MASK, Masker
from bus_middleware.masking.formats import FORMATS
from tests.masking.test_masking import AROUND, noise

MASKER = Masker()


def hexadecimal(length):
    return noise(length, "0123456789abcdef")


KEYS = [
    ("an Azure client secret", "abc8" + "Q~" + noise(34)),
    ("an AWS session token", "IQoJb3" + "JpZ2lu" + noise(300) + "=="),
    ("a Databricks token", "da" + "pi" + hexadecimal(32) + "-2"),
    ("a Doppler token", "dp" + ".st.prod." + noise(43)),
    ("a GitLab token", "gl" + "cbt-64_" + noise(20)),
    ("a GitLab token", "gl" + "rt-t1_" + noise(30) + ".01a2b3c4d"),
    ("a Grafana token", "gl" + "sa_" + noise(32) + "_" + hexadecimal(8)),
    ("a JSON Web Token in base64", b64encode(("ey" + "JhbGciOi" + noise(80)).encode()).decode()),
    ("a MaxMind key", noise(6) + "_" + noise(29) + "_m" + "mk"),
    ("a Postman key", "PM" + "AK-" + hexadecimal(24) + "-" + hexadecimal(34)),
    ("a SendGrid key", "S" + "G." + noise(22) + "." + noise(43)),
    ("a Slack token", "xo" + "xe.xo" + "xp-1-" + noise(164)),
    ("a Square token", "EA" + "AA" + noise(60)),
    ("a Terraform token", noise(14) + ".atlas" + "v1." + noise(67)),
    ("a Twilio key", "S" + "K" + hexadecimal(32)),
    ("a Vault token", "hv" + "s." + noise(95)),
    ("a Vault token", "s" + "." + noise(24)),
]


@pytest.mark.parametrize(("kind", "key"), KEYS, ids=[kind for kind, _ in KEYS])
def test_a_key_is_named_and_masked_whole(kind, key):
    assert MASKER.find(key)[0].kind == kind
    for before, after in AROUND:
        assert MASKER.text(before + key + after) == before + MASK + after


@pytest.mark.parametrize(("prefix", "length"), [("glpat-", 20), ("glsoat-", 20), ("pscale_pw_", 32)])
def test_a_random_key_that_happens_to_read_as_words_is_found(prefix, length):
    rng, alphabet = random.Random(0), string.ascii_letters + string.digits + "-_"
    keys = [prefix + "".join(rng.choices(alphabet, k=length)) for _ in range(3000)]
    assert [key for key in keys if not MASKER.find(key)] == []


@pytest.mark.parametrize("length", [ord("A"), ord("z"), 0x141, 0x10041])
def test_a_key_is_suspected_after_a_msgpack_length_that_ends_in_a_letter(length):
    for _, key in KEYS:
        assert MASKER.suspect(msgpack.packb([key.ljust(length)]))


@pytest.mark.parametrize("form", FORMATS[1:], ids=lambda form: form.kind)
@settings(derandomize=True, deadline=None, max_examples=3)
@given(data=st.data())
def test_whatever_a_format_matches_is_suspected(form, data):
    ascii_only = st.characters(codec="ascii")
    key = data.draw(st.from_regex(form.pattern, fullmatch=True, alphabet=ascii_only))
    assert MASKER.suspect(msgpack.packb([key]))


@pytest.mark.parametrize(
    "text",
    [
        "Service tokens start with hvs. and Databricks ones with dapi.",
        "s.getBoundingClientRectOf2(); hvs.some_long_attribute_name_in_code",
        "glpat-your-personal-access-token",
        "glpat-YOUR_PERSONAL_ACCESS_TOKEN and glrt-runner-for-the-staging-cluster",
        "data:;base64,Qk2/EA" + "AA" + noise(40) + "+Zm9v",
        "AK" + "IAIOSFODNN7EXAMPLE and AS" + "IAI44QH8DHBEXAMPLE",
    ],
)
def test_prose_code_data_and_examples_are_left_alone(text):
    assert MASKER.find(text) == []
