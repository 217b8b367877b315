"""The OpenAPI document, made from the table of endpoints, the catalog and the models that check requests."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict

from bus_middleware.hooks.catalog import HOOKS
from bus_middleware.hooks.events import HostContext
from bus_middleware.hooks.model import Json
from bus_middleware.hooks.verdict import Step
from bus_middleware.web.endpoint import Endpoint

_PARAMETER = re.compile(r"{(\w+)}")


class Error(TypedDict):
    error: str


def _content(schema: Json) -> Json:
    return {"content": {"text/plain" if schema.get("type") == "string" else "application/json": {"schema": schema}}}


class _Schemas:
    def __init__(self) -> None:
        self.named: Json = {}

    def inline(self, shape: Any) -> Json:
        schema = TypeAdapter(shape).json_schema(ref_template="#/components/schemas/{model}")
        self.named |= schema.pop("$defs", {})
        return schema

    def refer(self, shape: Any) -> Json:
        reference: Json = self.inline(list[shape])["items"]
        return reference

    def operation(self, endpoint: Endpoint) -> Json:
        in_path = _PARAMETER.findall(endpoint.path)
        parameters = [{"name": name, "in": "path", "required": True, "schema": {"type": "string"}} for name in in_path]
        if endpoint.query:
            fields = self.inline(endpoint.query)["properties"]
            parameters += [
                {"name": name, "in": "query", "schema": schema}
                for name, schema in fields.items()
                if name not in in_path
            ]
        operation: Json = {
            "summary": endpoint.summary,
            "operationId": to_camel("_".join(re.findall(r"[a-z]{2,}", f"{endpoint.method} {endpoint.path}".lower()))),
            "parameters": parameters,
            "security": [{role: []} for role in endpoint.roles],
            "responses": {
                "200": {"description": "The answer.", **_content(self.refer(endpoint.reply))},
                "default": {"description": "What is wrong, in one line.", **_content(self.refer(Error))},
            },
        }
        if endpoint.body:
            body = self.inline(endpoint.body)
            body["properties"] = {name: field for name, field in body["properties"].items() if name not in in_path}
            body["required"] = [name for name in body["required"] if name not in in_path]
            operation["requestBody"] = {"required": True, **_content(body)}
        return operation

    def emits(self, endpoint: Endpoint) -> Iterable[tuple[str, Json]]:
        """The operation for any hook, then one for each, with that hook's event."""
        yield endpoint.path, self.operation(endpoint)
        for hook in HOOKS.values():
            one = replace(endpoint, path=endpoint.path.format(hook=hook.name), summary=f"Decide {hook.name}")
            operation: Json = self.operation(one) | {"tags": ["hooks"]}
            fields = operation["requestBody"]["content"]["application/json"]["schema"]["properties"]
            fields |= {"event": self.refer(hook.event), "ctx": self.refer(HostContext)}
            yield one.path, operation


@cache
def describe(endpoints: tuple[Endpoint, ...]) -> Json:
    schemas, paths = _Schemas(), dict[str, Json]()
    for endpoint in endpoints:
        one = [(endpoint.path, schemas.operation(endpoint))]
        for path, operation in schemas.emits(endpoint) if "{hook}" in endpoint.path else one:
            paths.setdefault(path, {})[endpoint.method.lower()] = operation
    # A step is a tuple in Python, and an object in a verdict's JSON.
    names = [to_camel(name) for name in Step._fields]
    fields = dict(zip(names, schemas.named["Step"]["prefixItems"], strict=True))
    schemas.named["Step"] = {"type": "object", "properties": fields, "required": names[: -len(Step._field_defaults)]}
    tokens = {
        role: {"type": "http", "scheme": "bearer", "description": f"What `busmw token {role}` prints."}
        for endpoint in endpoints
        for role in endpoint.roles
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "bus-middleware", "version": version("bus-middleware")},
        "paths": paths,
        "components": {"schemas": schemas.named, "securitySchemes": tokens},
    }
