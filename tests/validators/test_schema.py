from decimal import Decimal
from pathlib import Path

import pytest
from pydantic import UUID4, AnyUrl, BaseModel, Field, SecretStr

from bus_middleware.errors import PolicyError
from tests.policy.support import GITHUB_TOKEN, judge, write

DRAFT_4, DRAFT_7 = ({"$schema": f"http://json-schema.org/draft-0{number}/schema#"} for number in (4, 7))
DRAFT_2019 = {"$schema": "https://json-schema.org/draft/2019-09/schema"}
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
        ({"properties": {"a": {"format": "datetime"}}}, "properties.a: 'datetime' is not a known format (did you mean"),
        (DRAFT_4 | {"items": [{"not": {"format": "emial"}}]}, "did you mean email?"),
        ({"$defs": {"unused": {"format": "emial"}}}, "did you mean email?"),
        ({"$ref": "#/components/a~1b", "components": {"a/b": {"maxLenght": 1}}}, "did you mean maxLength?"),
        (DRAFT_7 | {"dependencies": {"a": {"requried": ["b"]}}}, "dependencies.a: requried is not a keyword"),
        ({"command": {"type": "string"}}, "a field goes under properties"),
        ({"properties": {"a": {"max": 1}}}, "max is not a keyword"),
        ({"properties": {"a": {"contentSchema": {"required": ["b"]}}}}, "contentSchema"),
        ({"properties": {"a": {"required": True}}}, "required: [NAME] one level up"),
        ({"properties": {"additionalProperties": False}}, "move it out of properties"),
        (DRAFT_4 | {"properties": {"a": {"const": 1}}}, "const is ignored under draft-04"),
        (DRAFT_7 | {"dependentRequired": {"a": ["b"]}}, "ignored under draft-07"),
        ({"properties": {"a": DRAFT_2019 | {"prefixItems": [False]}}}, "ignored under draft/2019-09"),
        ({"prefixItems": [{}], "additionalItems": False}, "ignored under draft/2020-12"),
        (DRAFT_7 | {"items": {}, "additionalItems": False}, "unless items is a list"),
        (DRAFT_7 | {"$ref": "#/definitions/a", "required": ["a"], "definitions": {"a": {}}}, "beside $ref"),
        ({"then": {"required": ["a"]}}, "without if"),
        ({"properties": {"a": {"type": "array", "maxLength": 3}}}, "for the type string and not array"),
        ({"properties": {"a": {"type": "integer", "format": "date"}}}, "for the type string and not integer"),
        ({"properties": {"a": {"$schema": "https://schemas.invalid/mine"}}}, "no known draft"),
    ],
)
async def test_a_schema_that_cannot_work_fails_at_load(tmp_path, schema, message):
    with pytest.raises(PolicyError) as raised:
        await judge(tmp_path, "schema", {"schema": schema}, {})
    assert message in str(raised.value)


@pytest.mark.parametrize("draft", [{}, DRAFT_4, DRAFT_7, DRAFT_2019])
@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("uuid", "123e4567-e89b-12d3-a456-426614174000", "123"),
        ("uuid4", "123e4567-e89b-42d3-a456-426614174000", "123e4567-e89b-12d3-a456-426614174000"),
        ("duration", "PT1H", "an hour"),
        ("int32", 2**31 - 1, 2**31),
        ("int64", -(2**63), 0.5),
        ("byte", "aGk=", "hi!"),
        ("ipvanynetwork", "192.0.2.0/24", "192.0.2"),
    ],
)
async def test_a_known_format_is_enforced_under_every_draft(tmp_path, draft, name, good, bad):
    options = {"schema": draft | {"properties": {"a": {"format": name}}}}
    assert await judge(tmp_path, "schema", options, {"a": good})
    assert f'a is not a "{name}"' in (await judge(tmp_path, "schema", options, {"a": bad})).reason


async def test_the_schema_of_a_pydantic_model_loads_and_passes_its_values(tmp_path):
    class Order(BaseModel):
        key: SecretStr
        file: Path
        data: bytes
        site: AnyUrl
        id: UUID4
        price: Decimal = Field(gt=0)
        pair: tuple[int, str]
        parts: "list[Order] | None" = None

    params = {"key": "k", "file": "a", "data": "d", "site": "https://a.invalid", "price": 1, "pair": [1, "a"]}
    params["id"] = "123e4567-e89b-42d3-a456-426614174000"
    assert await judge(tmp_path, "schema", {"schema": Order.model_json_schema()}, params | {"parts": [params]})


async def test_a_limit_with_no_type_is_not_passed_by_another_type(tmp_path):
    fields = {"amount": {"maximum": 100}, "rows": {"items": {"$ref": "#/$defs/row"}}, "note": {"x-any": 1}}
    options = {"schema": {"properties": fields, "$defs": {"row": {"pattern": "^a"}}}}
    assert await judge(tmp_path, "schema", options, {"amount": None, "rows": ["a"], "note": 1})
    for params in ({"amount": "5000"}, {"rows": "b"}, {"rows": [["b"]]}):
        assert "is not of type" in (await judge(tmp_path, "schema", options, params)).reason


@pytest.mark.parametrize("reference", ["#/$defs/rm", "#rm"])
async def test_no_type_is_implied_where_it_would_let_more_through(tmp_path, reference):
    definitions = {"rm": {"$anchor": "rm", "pattern": "^rm"}}
    schema = {"properties": {"command": {"not": {"$ref": reference}}}, "$defs": definitions}
    assert not await judge(tmp_path, "schema", {"schema": schema}, {"command": ["rm"]})


@pytest.mark.parametrize(
    "schema", [{"required": ["a"]}, {"additionalProperties": {"type": "string"}}, SCHEMA | {"required": []}]
)
async def test_a_reason_is_not_cut_inside_a_secret(tmp_path, schema):
    for padding in range(60, 400, 15):
        verdict = await judge(tmp_path, "schema", {"schema": schema}, {f"{'.' * padding} {GITHUB_TOKEN}": 1})
        assert GITHUB_TOKEN[:12] not in verdict.reason


LIMIT = {"maximum": 100}
LIMITED = {"properties": {"n": LIMIT}}


@pytest.mark.parametrize(
    "schema",
    [
        {"dependentSchemas": {"a": LIMITED}},
        DRAFT_7 | {"dependencies": {"a": LIMITED}},
        {"allOf": [LIMITED]},
        {"anyOf": [LIMITED, {"required": ["b"]}]},
        {"if": {"required": ["a"]}, "then": LIMITED},
        {"if": {"required": ["b"]}, "else": LIMITED},
        {"unevaluatedProperties": LIMIT},
        {"additionalProperties": LIMIT},
        {"patternProperties": {"^n": LIMIT}},
        {"$ref": "#/$defs/a", "required": ["a"], "$defs": {"a": LIMITED}},
        {"properties": {"n": {"allOf": [LIMIT]}}},
        {"properties": {"n": {"oneOf": [LIMIT]}}},
        {"properties": {"n": {"anyOf": [LIMIT, {"type": "null"}]}}},
        {"properties": {"n": {"$ref": "#/$defs/a", "minimum": 0}}, "$defs": {"a": LIMIT}},
        DRAFT_7 | {"properties": {"n": {"$ref": "#/definitions/a"}}, "definitions": {"a": LIMIT}},
        {"properties": {"n": {"format": "int32"}}},
    ],
)
async def test_a_type_is_implied_under_each_keyword_that_applies_a_schema(tmp_path, schema):
    assert await judge(tmp_path, "schema", {"schema": schema}, {"a": 1, "n": 5})
    assert not await judge(tmp_path, "schema", {"schema": schema}, {"a": 1, "n": "99999999999999"})


@pytest.mark.parametrize(
    ("field", "good", "bad"),
    [
        ({"contains": LIMIT}, [5], ["5000"]),
        ({"prefixItems": [LIMIT]}, [5], ["5000"]),
        ({"unevaluatedItems": LIMIT}, [5], ["5000"]),
        ({"format": "ipv4network"}, "192.0.2.0/24", ["any"]),
        ({"allOf": [LIMIT, {"maxLength": 3}]}, "abc", [5000]),
        ({"type": ["string", "number"], "allOf": [LIMIT]}, "auto", 5000),
        ({"contains": LIMIT, "maxContains": 1}, [5], [5, "5"]),
        ({"oneOf": [LIMITED, {"required": ["b"]}]}, {"n": 5}, {"n": "5", "b": 1}),
        ({"if": LIMITED, "then": {"required": ["b"]}}, {"n": 500}, {"n": "5"}),
    ],
)
async def test_an_implied_type_only_narrows_and_gives_way_to_a_written_one(tmp_path, field, good, bad):
    options = {"schema": {"properties": {"a": field}}}
    assert await judge(tmp_path, "schema", options, {"a": good})
    assert not await judge(tmp_path, "schema", options, {"a": bad})
