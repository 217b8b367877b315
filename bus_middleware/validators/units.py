"""Values as a policy spells them: `30d`, `2GB`, and one string where a list may stand."""

import json
import re
from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from bus_middleware.tools.globs import check_glob
from bus_middleware.tools.paths import MAX_PATH

_SECONDS = {"y": 365 * 86_400, "w": 7 * 86_400, "d": 86_400, "h": 3_600, "ms": 0.001, "m": 60, "s": 1}
_BYTES = {"B": 1} | {f"{p}{i}B": base**n for n, p in enumerate("KMGT", 1) for i, base in (("", 1000), ("I", 1024))}
_NUMBER = r"(\d{1,12}(?:\.\d{1,6})?) ?"
_TERM = f"{_NUMBER}({'|'.join(_SECONDS)}) ?"
_LONGEST = timedelta(days=365 * 1000)


def quoted(value: object) -> str:
    return f"{json.dumps(value, ensure_ascii=False, default=str):.60}"


def parse_duration(text: object) -> timedelta:
    if isinstance(text, timedelta):
        return text
    if not (isinstance(text, str) and re.fullmatch(f"(?:{_TERM})+", text)):
        raise ValueError(f"{quoted(text)} is not a duration (try 30d, 12h or 90s)")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_TERM, text))
    if seconds > _LONGEST.total_seconds():
        raise ValueError(f"{quoted(text)} is past the limit of 1000y")
    return timedelta(seconds=seconds)


def spell_duration(duration: timedelta) -> str:
    seconds = duration.total_seconds()
    unit = next((unit for unit in "dhms" if seconds % _SECONDS[unit] == 0), "ms")
    return f"{seconds / _SECONDS[unit]:.0f}{unit}"


def parse_size(text: object) -> int:
    if type(text) is int:
        return text
    match = re.fullmatch(f"{_NUMBER}({'|'.join(_BYTES)})", text.upper()) if isinstance(text, str) else None
    if not match:
        raise ValueError(f"{quoted(text)} is not a size (try 500MB or 2GB)")
    return int(float(match[1]) * _BYTES[match[2]])


def listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def listed_names(value: object, separator: str = r"\s*[,;\u3001\uff0c\uff1b]\s*") -> object:
    """As `listed`, but turns down a list that lacks its brackets: taken as one name, it would check nothing."""
    if isinstance(value, str) and len(names := re.split(separator, value.strip())) > 1:
        raise ValueError(f"{quoted(value)} needs brackets: [{', '.join(names):.60}] if several, or [{quoted(value)}]")
    return listed(value)


def _listed_tools(value: object) -> object:
    return listed_names(value, r"(?<=[\w*]),?\s+")


def _without_empty_steps(paths: list[str]) -> list[str]:
    if any("" in path.split(".") for path in paths):
        raise ValueError("a path has an empty step; write it like records.*.date")
    return paths


Duration = Annotated[
    timedelta, BeforeValidator(parse_duration), WithJsonSchema({"type": "string", "pattern": f"^(?:{_TERM})+$"})
]
Size = Annotated[int, Field(gt=0), BeforeValidator(parse_size), WithJsonSchema({"type": ["string", "integer"]})]
Text = Annotated[str, Field(min_length=1)]
Place = Annotated[str, Field(min_length=1, max_length=MAX_PATH)]
"""A path or a glob."""
Texts = Annotated[
    list[Text], Field(min_length=1), BeforeValidator(listed_names, json_schema_input_type=Text | list[Text])
]
ToolGlob = Annotated[Text, AfterValidator(check_glob)]
Tools = Annotated[
    list[ToolGlob], Field(min_length=1), BeforeValidator(_listed_tools, json_schema_input_type=Text | list[Text])
]
DottedPaths = Annotated[Texts, AfterValidator(_without_empty_steps)]
