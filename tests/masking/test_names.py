import json
import random
import string
import time

import msgpack
import pytest

from bus_middleware.masking import MASK, Masker, quote_masker
from tests.masking.test_masking import noise

MASKER = Masker()
KEY_ID = "AK" + "IA" + noise(16, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567")
SECRET = noise(19) + "/" + noise(10) + "+" + noise(9)
EXAMPLE = "wJalrXUtnFEMI/K7MDENG/" + "bPxRfiCYEXAMPLEKEY"


@pytest.mark.parametrize(
    "template",
    [
        "[default]\naws_secret_access_key = @\nregion = eu",
        "AWS_SECRET_ACCESS_KEY=@",
        "export TF_VAR_aws_secret_key='@'",
        '$env:AWS_SECRET_ACCESS_KEY = "@"',
        "ENV AWS_SECRET_ACCESS_KEY @",
        "${AWS_SECRET_ACCESS_KEY:-@}",
        "secretAccessKey: @  # live",
        "secretAccessKey: >-\n  @\n",
        "- name: AWS_SECRET_ACCESS_KEY\n  value: @\n",
        '{"SecretAccessKey": "@", "Expiration": 1}',
        '{"name": "AWS_SECRET_ACCESS_KEY", "value": "@"}',
        'os.environ["AWS_SECRET_ACCESS_KEY"] = "@"',
        'aws_secret_access_key: str = "@"',
        "<SecretAccessKey>@</SecretAccessKey>",
        "AWS Secret Access Key [None]: @",
        "aws configure set aws_secret_access_key @",
        "tool --secret-access-key=@ --region eu",
        "AWS_SESSION_TOKEN=\nAWS_SECRET_ACCESS_KEY=@",
        "aws_session_token = @==",
        "AccountName=a;AccountKey=@@==;EndpointSuffix=b",
        "//registry.example/:_authToken=@",
    ],
)
def test_the_value_of_a_well_known_name_is_masked(template):
    masked = template.replace("@@", "@").replace("@==", "@").replace("@", MASK)
    text = template.replace("@", SECRET)
    assert MASKER.text(text) == masked
    assert MASKER.text(json.dumps(text)) == json.dumps(masked)


@pytest.mark.parametrize(
    "value",
    [
        'os.environ["AWS_SECRET_ACCESS_KEY"]',
        "process.env.AWS_SECRET_ACCESS_KEY",
        "self.config.s3_signing_material",
        "resolvedS3SigningMaterial",
        "${{ secrets.AWS_SECRET_ACCESS_KEY }}",
        "$AWS_SECRET_ACCESS_KEY",
        "<your-secret-access-key>",
        "YOUR_SECRET_KEY_1234567890",
        "/run/keys/object-storage",
        "| `acme/model-a-plus-05-2026` |",
        "x" * 40,
        "\nAWS_DEFAULT_REGION=eu-west-1",
        EXAMPLE,
        MASK,
    ],
)
def test_a_reference_or_placeholder_is_no_secret(value):
    assert MASKER.find(f"aws_secret_access_key = {value}") == []
    assert MASKER.value({"SecretAccessKey": value}) == {"SecretAccessKey": value}


@pytest.mark.parametrize(
    ("alphabet", "length"), [(string.ascii_letters, 20), (string.ascii_letters, 24), (string.ascii_lowercase, 30)]
)
def test_at_most_one_random_value_in_five_hundred_is_taken_for_a_name(alphabet, length):
    rng = random.Random(0)
    values = ["".join(rng.choices(alphabet + string.digits, k=length)) for _ in range(3000)]
    assert sum(not MASKER.find(f"client_secret={value}") for value in values) <= 6


@pytest.mark.parametrize("name", ["token", "page_token", "sessionToken", "accountKey"])
def test_a_name_that_ids_have_too_is_not_enough(name):
    assert MASKER.value({name: SECRET}) == {name: SECRET}


@pytest.mark.parametrize(
    "holding",
    [
        lambda secret: {"Credentials": {"SecretAccessKey": secret}},
        lambda secret: {"env": [{"name": "AWS_SECRET_ACCESS_KEY", "value": secret}]},
        lambda secret: ["tool", "--secret-access-key", secret],
    ],
)
def test_a_name_and_its_value_may_be_two_strings(holding):
    assert MASKER.value(holding(SECRET)) == holding(MASK)
    assert MASKER.suspect(msgpack.packb(holding(SECRET)))
    assert quote_masker(holding(SECRET), MASKER)(f"not {SECRET[:12]}") == f"not {MASK}"


@pytest.mark.parametrize(
    "template",
    [
        "Access key ID,Secret access key\r\n{0},{1}\r\n",
        "{0}:{1}",
        "{0}\\n{1}",
        "{0}\t2027-01-02T09:00:00+00:00\t{1}",
        'secret_key = "{1}"\naccess_key = "{0}"',
    ],
)
def test_a_secret_key_beside_its_id_is_masked(template):
    assert MASKER.text(template.format(KEY_ID, SECRET)) == template.format(MASK, MASK)


def test_a_hash_beside_a_key_id_is_kept():
    commit = noise(40, "0123456789abcdef")
    assert MASKER.value([f"{KEY_ID} {commit}", KEY_ID, SECRET]) == [f"{MASK} {commit}", MASK, MASK]


@pytest.mark.parametrize("piece", ["npm_token-", "npm_token=", "npm_token:-", "client_secret ", ":_auth", KEY_ID + " "])
def test_time_is_linear_in_repeated_names(piece):
    start = time.process_time()
    MASKER.text(piece * (300_000 // len(piece)))
    assert time.process_time() - start < 5
