"""The JSON Schema of the policy file, for editors: `python -m bus_middleware.policy.json_schema`."""

import json
from datetime import timedelta
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from bus_middleware.hooks.model import Closed, Json
from bus_middleware.policy.entries import SCRIPT_ENDINGS, SCRIPT_HOOKS
from bus_middleware.policy.model import PolicyFile
from bus_middleware.validators import BUILT_INS, built_in
from bus_middleware.validators.units import spell_duration


class _Generator(GenerateJsonSchema):
    def encode_default(self, dft: Any) -> Any:
        return spell_duration(dft) if isinstance(dft, timedelta) else super().encode_default(dft)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def policy_schema() -> Json:
    validators = {use: built_in(use) for use in BUILT_INS}
    models: list[type[Closed]] = [PolicyFile, *validators.values()]
    _, schema = models_json_schema([(model, "validation") for model in models], schema_generator=_Generator)
    definitions = schema["$defs"]
    script = {"type": "string", "pattern": f"\\.({'|'.join(ending[1:] for ending in SCRIPT_ENDINGS)})$"}
    entry = definitions["ValidatorEntry"]
    entry["properties"]["use"]["anyOf"] = [{"enum": list(BUILT_INS)}, script]
    entry["allOf"] = [_case(script, {}, list(SCRIPT_HOOKS.values()))]
    for use, validator in validators.items():
        case = _case({"const": use}, {"$ref": f"#/$defs/{validator.__name__}"}, list(validator.possible_hooks))
        if definitions[validator.__name__].get("required"):
            case["then"]["required"] = ["with"]
        entry["allOf"].append(case)
    root = definitions.pop(PolicyFile.__name__) | {"title": "busmw policy", "$defs": definitions}
    return {"$schema": _Generator.schema_dialect, **root}


def _case(use: Json, options: Json, hooks: list[str]) -> Json:
    hook = {"enum": hooks}
    allowed = {"with": options, "hooks": {"anyOf": [hook, {"type": "array", "items": hook}]}}
    return {"if": {"properties": {"use": use}}, "then": {"properties": allowed}}


if __name__ == "__main__":
    print(json.dumps(policy_schema(), indent=2))
