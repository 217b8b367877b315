"""Compares the tools that a real host offers with the tool table and the list of harmless tools."""

import re
from fnmatch import fnmatchcase
from importlib.resources import files

from ruamel.yaml import YAML

from bus_middleware.tools.table import built_in_entry

HARMLESS = YAML(typ="safe").load((files("bus_middleware.tools") / "harmless.yaml").read_text(encoding="utf-8"))
TELLING_WORD = re.compile(r"(?:path|file|filename|dir|directory|folder|cwd|workdir|url|uri|command|cmd|argv|shell)s?")


def text_parameters(schema, dotted=()):
    """The dotted path of each parameter in a JSON Schema that takes free text."""
    if not isinstance(schema, dict):
        return set()
    found = {".".join(dotted)} if "string" in schema.get("type", "") and not {"enum", "const"} & set(schema) else set()
    parts = [(part, (*dotted, name)) for name, part in schema.get("properties", {}).items()]
    parts += [(part, dotted) for key in ("anyOf", "oneOf", "allOf") for part in schema.get(key, ())]
    return found.union(*(text_parameters(*part) for part in (*parts, (schema.get("items"), (*dotted, "*")))))


def unjudged(host, tools):
    """The tools and parameters that nobody has decided on. `tools` maps each name to its `text_parameters`."""
    found = []
    for tool, parameters in tools.items():
        harmless = tool in HARMLESS["tools"][host]
        entry = {} if harmless else built_in_entry(tool)
        if not harmless and not entry:
            found.append(tool)
            continue
        judged = [_as_pattern(dotted) for fields in entry.values() for dotted in fields]
        for parameter in filter(_is_telling, parameters):
            excused = any(fnmatchcase(f"{tool}.{parameter}", glob) for glob in HARMLESS["parameters"].get(host, ()))
            if not excused and not any(re.fullmatch(pattern, parameter) for pattern in judged):
                found.append(f"{tool}.{parameter}")
    return sorted(found)


def _as_pattern(dotted):
    """It also matches the elements of a list that is judged whole, as `argv` is."""
    return re.escape(dotted.replace("?", "")).replace(r"\*\*\.", r"(?:.*\.)?") + r"(?:\.\*)?"


def _is_telling(parameter):
    name = parameter.removesuffix(".*").rpartition(".")[2]
    return any(TELLING_WORD.fullmatch(word.lower()) for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name))
