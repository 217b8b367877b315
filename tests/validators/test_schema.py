import pytest

from bus_middleware.errors import PolicyError
from tests.policy.support import judge, write

SCHEMA = {
    "required": ["rows"],
    "additionalProperties": False,
    "properties": {
        "rows": {"type": "array", "items": {"$ref": "#/$defs/row"}},
        "mode": {"enum": ["a", "b", "c", "d", "e"]},
        "id": {"anyOf": [{"type": "integer", "maximum": 9007199254740992}, {"type": "null"}]},
        "name": {"pattern": "^(a+)+$"},
    },
    "$defs": {"row": {"required": ["day"], "properties": {"day": {"type": "string", "format": "date"}}}},
}


@pytest.mark.parametrize(
    ("params", "reason"),
    [
        ({"rows": [{"day": "2027-01-02"}, {"date": 1}]}, "rows[1].day is required (sent: date)"),
        ({"rows": [{"day": "2027-02-30"}]}, 'rows[0].day is not a "date"'),
        ({"rows": "private text"}, 'rows is not of type "array"'),
        ({"rows": [], "mode": "z"}, "mode must be one of ['a', 'b', 'c', 'd', 'e']"),
        ({"rows": [], "id": 9007199254740993}, "id is greater than the maximum"),
        ({"rows": [], "id": True}, 'id is not of type "integer"'),
        ({"rows": [], "extra": 1}, "'extra' was unexpected"),
        ({"rows": [], "name": "a" * 1_000_000 + "!"}, "name does not match"),
    ],
)
async def test_a_refusal_names_the_field_and_what_was_expected(tmp_path, params, reason):
    verdict = await judge(tmp_path, "schema", {"schema": SCHEMA}, params)
    assert reason in verdict.reason
    assert "private text" not in verdict.reason


@pytest.mark.parametrize("key", ["file", "schema"])
async def test_a_schema_may_be_in_a_file_beside_the_policy(tmp_path, key):
    write(tmp_path, SCHEMA, "shape.json")
    assert await judge(tmp_path, "schema", {key: "shape.json"}, {"rows": []})
    assert not await judge(tmp_path, "schema", {key: "shape.json"}, {})


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({}, "checks nothing"),
        ({"$ref": "https://schemas.invalid/a.json"}, "no $ref is fetched"),
        ({"properties": {"a": {"requried": ["b"]}}}, "did you mean required?"),
        ({"properties": {"a": {"type": "strng"}}}, "properties.a.type"),
        ({"pattern": "(?=a)"}, "no look-around"),
    ],
)
async def test_a_schema_that_cannot_work_fails_at_load(tmp_path, schema, message):
    with pytest.raises(PolicyError) as raised:
        await judge(tmp_path, "schema", {"schema": schema}, {})
    assert message in str(raised.value)
