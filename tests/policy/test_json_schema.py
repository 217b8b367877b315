import json
from pathlib import Path

import jsonschema_rs
import pytest

from bus_middleware.policy.json_schema import policy_schema
from bus_middleware.validators.documents import read_document

HERE = Path(__file__).parent


def test_the_published_schema_matches_the_models():
    published = json.loads((HERE.parents[1] / "docs/policy.schema.json").read_text())
    assert published == policy_schema(), "run `make generated`"


@pytest.mark.parametrize("path", sorted(HERE.glob("cases/*.yaml")), ids=lambda path: path.stem)
def test_it_accepts_working_policies(path):
    assert jsonschema_rs.is_valid(policy_schema(), read_document(path))


@pytest.mark.parametrize(
    "entry",
    [
        {"use": "timestmp"},
        {"use": "timestamp"},
        {"use": "timestamp", "with": {"fields": ["a"], "past": "30 dais"}},
        {"use": "secrets", "with": {"envs": ["A"]}},
        {"use": "check.js", "hooks": ["message_sending"]},
    ],
)
def test_it_knows_each_built_ins_options(entry):
    assert not jsonschema_rs.is_valid(policy_schema(), {"validators": {"v": entry}})
