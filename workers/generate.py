"""Writes the protocol's JSON Schemas, TypeScript types and Go tables from the models: python workers/generate.py"""

import json
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic.alias_generators import to_camel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import PydanticOmit

from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.hooks.events import HostContext
from bus_middleware.hooks.verdict import Step, Verdict
from bus_middleware.protocol import state, wire
from bus_middleware.protocol.approvals import Report, Wait
from bus_middleware.protocol.roster import Manifest

ROOT = Path(__file__).resolve().parents[1]
NOTICE = "Generated from the Python models by `make generated`. Do not edit."
MESSAGES = (
    *(wire.Registration, Manifest, wire.Heartbeat, wire.Calls, wire.Cancels, wire.Answers),
    *(state.Get, state.Swap, state.Inject, state.Count, state.Sum, state.PeekCount),
    *(wire.Emit, HostContext, Verdict, Wait, Report),
)

_PRIMITIVES = {"string": "string", "integer": "number", "number": "number", "boolean": "boolean", "null": "null"}
_IN_A_HANDLER = {"onResolution": "((resolution: Resolution) => unknown) | boolean | null"}


class OnTheWire(GenerateJsonSchema):
    def callable_schema(self, schema: Any) -> JsonSchemaValue:
        raise PydanticOmit

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> dict[str, Any]:
    models = [model for hook in HOOKS.values() for model in (hook.event, hook.result) if model]
    shapes = dict.fromkeys([*MESSAGES, *models])
    # In a list, each shape is sure to get an entry of its own under $defs.
    references, schema = TypeAdapter.json_schemas(
        [(shape, "validation", TypeAdapter(list[shape])) for shape in shapes], schema_generator=OnTheWire
    )
    step = dict(zip(map(to_camel, Step._fields), schema["$defs"]["Step"]["prefixItems"], strict=True))
    schema["$defs"]["Step"] = {"type": "object", "properties": step, "required": list(step)[:-1]}  # not a tuple in JSON
    hooks = {
        hook.name: {
            "kind": hook.kind,
            "event": references[hook.event, "validation"]["items"],
            "result": references[hook.result, "validation"]["items"] if hook.result else None,
        }
        for hook in HOOKS.values()
    }
    return {"$schema": OnTheWire.schema_dialect, "$comment": NOTICE, "x-hooks": hooks} | schema


def _type(schema: Any) -> str:
    if not isinstance(schema, dict):
        return "unknown"
    if "$ref" in schema:
        return str(schema["$ref"]).rpartition("/")[2]
    if "anyOf" in schema:
        return " | ".join(dict.fromkeys(map(_type, schema["anyOf"])))
    if "const" in schema or "enum" in schema:
        return " | ".join(map(json.dumps, schema.get("enum") or [schema["const"]]))
    if schema.get("format") == "binary":
        return "Uint8Array"
    if schema.get("type") == "array":
        return f"Array<{_type(schema['items'])}>"
    if schema.get("type") == "object":
        return f"Record<string, {_type(schema.get('additionalProperties'))}>"
    return _PRIMITIVES.get(schema.get("type", ""), "unknown")


def _interface(name: str, schema: dict[str, Any]) -> str:
    # The SDK gives a handler `params: {}` where the host sent none.
    always = [*schema.get("required", ()), *(["params"] if name in ("ToolCall", "ToolOutcome") else [])]
    fields = [
        f"  {field}{'' if field in always else '?'}: {_IN_A_HANDLER.get(field) or _type(shape)};\n"
        for field, shape in schema["properties"].items()
    ]
    if others := schema.get("additionalProperties"):
        fields.append(f"  [field: string]: {_type(others)};\n")
    summary = f"/** {' '.join(schema['description'].split())} */\n" if "description" in schema else ""
    return f"{summary}export interface {name} {{\n{''.join(fields)}}}\n"


def typescript(schema: dict[str, Any]) -> str:
    hooks = schema["x-hooks"]
    rows = "".join(
        f"  {name}: {{ event: {_type(hook['event'])}; result: {_type(hook['result'])} }};\n"
        for name, hook in hooks.items()
    )
    kinds = json.dumps({name: hook["kind"] for name, hook in hooks.items()}, indent=2)
    parts = [
        f"// {NOTICE}\n",
        f"export type Resolution = {_type(schema['$defs']['Call']['properties']['resolution'])};\n",
        *(_interface(name, shape) for name, shape in schema["$defs"].items()),
        f"export interface Hooks {{\n{rows}}}\n",
        f"export const KINDS = {kinds} as const;\n",
    ]
    return "\n".join(parts)


def go() -> str:
    names = [name for name, hook in HOOKS.items() if hook.kind == "observe"]
    rows = "".join(f"\t{json.dumps(name) + ':':<{max(map(len, names)) + 3}} true,\n" for name in names)
    table = f"// No host waits for these hooks.\nvar observed = map[string]bool{{\n{rows}}}\n"
    return f"// {NOTICE}\n\npackage busmw\n\n{table}"


def generated() -> dict[Path, str]:
    schema = json_schema()
    return {
        ROOT / "docs/protocol.schema.json": json.dumps(schema, indent=1) + "\n",
        ROOT / "workers/node/src/protocol.ts": typescript(schema),
        ROOT / "workers/go/hooks.go": go(),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
