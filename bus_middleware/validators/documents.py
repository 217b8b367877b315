"""Reading a policy or a schema: YAML or JSON5, by the file's ending."""

import json
import re
import warnings
from pathlib import Path
from typing import Any

from bus_middleware.errors import BusError
from bus_middleware.protocol.codec import MAX_DEPTH, check
from bus_middleware.protocol.strict_json import unique_keys

MAX_BYTES = 512 * 1024
MAX_EXPANDED = 4 * MAX_BYTES  # characters, once every YAML alias is written out
MAX_FILE_BYTES = 16 * 1024 * 1024


def read_bytes(path: Path) -> bytes:
    """Any file that a policy names. Raises ValueError."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}") from None


def read_document(path: Path) -> Any:
    """JSON data, or None for an empty file. Raises ValueError with one line that does not name the file."""
    parse = {".yaml": _yaml, ".yml": _yaml, ".json": _json, ".json5": _json, ".jsonc": _json}.get(path.suffix.lower())
    if parse is None:
        raise ValueError("the name must end in .yaml, .yml, .json, .jsonc or .json5")
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ValueError(f"is larger than the limit of {MAX_BYTES // 1024} KiB")
        text = data.decode("utf-8-sig")
        document = parse(text) if text.strip() else None
        check(document)
        json.dumps(document, ensure_ascii=False).encode()  # an escape can spell half a character
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise ValueError("is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise ValueError(f"nested deeper than the limit of {MAX_DEPTH} levels") from None
    except BusError as error:
        raise ValueError(str(error)) from None
    return document


def _json(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=unique_keys)  # hundreds of times quicker, where it is enough
    except json.JSONDecodeError:
        import json5

    try:
        return json5.loads(text, object_pairs_hook=unique_keys)
    except ValueError as error:
        raise ValueError(str(error).replace("<string>:", "not JSON5: line ")) from None


def _yaml(text: str) -> Any:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError
    from ruamel.yaml.tokens import TagToken

    yaml = YAML(typ="safe", pure=True)
    try:
        with warnings.catch_warnings(action="ignore"):
            # YAML would drop the `!` of `when: ! has(x)` as a tag, and so turn the condition round.
            for token in YAML(typ="safe", pure=True).scan(text) if re.search(r"(?<![^\s\[{,])!", text) else ():
                if isinstance(token, TagToken):
                    raise ValueError(f"line {token.start_mark.line + 1}: put a value that starts with ! in quotes")
            root = yaml.compose(text)
            if root is None:
                return None
            _vet(root, {})
            return yaml.constructor.construct_document(root)
    except (YAMLError, AssertionError, KeyError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        hint = " (put a value that starts with * in quotes)" if "alias" in str(error) else ""
        if "\N{NO-BREAK SPACE}" in text:
            hint += " (the file has no-break spaces, which are not white space in YAML)"
        raise ValueError(f"not YAML: {f'line {mark.line + 1}: ' if mark else ''}{problem}{hint}") from None


def _vet(node: Any, sizes: dict[int, int]) -> int:
    """Refuses what YAML allows and a policy must not hold, and keeps dates and keys as text. Returns the size."""
    if id(node) in sizes:
        return sizes[id(node)]
    if str(node.tag).endswith((":timestamp", ":value")):
        node.tag = "tag:yaml.org,2002:str"
    if node.id == "scalar":
        return len(node.value) + 4
    if node.id == "mapping":
        _vet_keys([key for key, _ in node.value])
    children = node.value if node.id == "sequence" else [child for pair in node.value for child in pair]
    size = sizes[id(node)] = 4 + sum(_vet(child, sizes) for child in children)
    if size > MAX_EXPANDED:
        raise ValueError(
            f"line {node.start_mark.line + 1}: aliases expand past the limit of {MAX_EXPANDED // 1024} KiB"
        )
    return size


def _vet_keys(keys: list[Any]) -> None:
    seen = set()
    for key in keys:
        line = f"line {key.start_mark.line + 1}"
        if key.id != "scalar":
            raise ValueError(f"{line}: a key must be text; put it in quotes")
        if key.value in seen:
            raise ValueError(f"{line}: the key {key.value!r:.100} appears twice; join the two")
        seen.add(key.value)
        if key.value != "<<":
            key.tag = "tag:yaml.org,2002:str"
