"""Names for values: what grants, counts and stored keys are matched by."""

import hashlib
import json
from typing import Any

_to_json = json.JSONEncoder(sort_keys=True).encode


def digest(value: Any) -> str:
    """The same for values that are equal as JSON, whatever the order of their keys."""
    return hashlib.sha256(_to_json(_canonical(value)).encode()).hexdigest()


def _canonical(value: Any) -> Any:
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        return {key: _canonical(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
