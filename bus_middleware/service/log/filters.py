"""Which records a query wants."""

from collections.abc import Iterator
from typing import Any, cast

from bus_middleware.errors import RequestError
from bus_middleware.hooks.catalog import find_hook
from bus_middleware.masking import process_masker
from bus_middleware.protocol.audit import AUDIT_HOOK, is_resolution
from bus_middleware.protocol.codec import pack
from bus_middleware.protocol.log import LogRecord, Query, shadow_rules
from bus_middleware.service.log import index

_SHADOW_STEP = pack("status") + pack("log")
_REFUSALS = [pack("outcome") + pack(outcome) for outcome in ("block", "cancel", "ask", "noted")]


class Filter:
    def __init__(self, query: Query) -> None:
        self.since, self.until = query.get("since"), query.get("until")
        self.text = (query.get("text") or "").casefold()
        self.refused, self.shadow = bool(query.get("refused")), bool(query.get("shadow") or query.get("rule"))
        self._rule = query.get("rule")
        self.values = {name: cast(str, value) for name in index.FILTERS if (value := query.get(name)) is not None}
        if self.values.get("hook", AUDIT_HOOK) != AUDIT_HOOK:
            find_hook(self.values["hook"])
        for name in ("agent", "session"):
            if process_masker().find(self.values.get(name, "")):
                raise RequestError(f"the log masks such a value, so it cannot find this {name}; filter by time or tool")
        self.keys = [index.key(name, value) for name, value in self.values.items()]
        self.keys += [index.REFUSED] * self.refused + [index.SHADOW] * self.shadow
        self.narrows = bool(self.keys or self.text) or self.since is not None or self.until is not None
        self._is_forward = query.get("after") is not None
        self._exact = [pack(value) for name, value in self.values.items() if name != "tool"]
        self._exact += [_SHADOW_STEP] * self.shadow
        self._number = _packed_number(self.text)

    def may_hold_text(self, packed: bytes) -> bool:
        if not self.text or (self._number and self._number in packed):
            return True
        if self.text.isascii():
            return self.text.encode() in packed.lower()
        return self.text in packed.decode(errors="replace").casefold()

    def may_want(self, packed: bytes) -> bool:
        """By a record's msgpack, which is quicker to search than to decode."""
        for part in self._exact:
            if part not in packed:
                return False
        return (not self.refused or any(map(packed.__contains__, _REFUSALS))) and self.may_hold_text(packed)

    def wants(self, record: LogRecord) -> bool:
        """Apart from `refused`, which may depend on a later record."""
        if record["at"] < (self.since or 0) or (self.until is not None and record["at"] >= self.until):
            return False
        if self.values:
            has = dict(zip(index.FILTERS, index.facets(record), strict=True))
            for name, value in self.values.items():
                if str(has[name]).lower() != value.lower() if name == "tool" else has[name] != value:
                    return False
        if self.shadow and not shadow_rules(record):
            return False
        if self._rule and self._rule not in shadow_rules(record):
            return False
        return not self.text or any(map(self._has_text, _searched(record)))

    def is_refusal(self, record: LogRecord) -> bool:
        """A reader that goes forward has passed an `ask` before it is denied, so it gets the denial's own record."""
        if is_resolution(record):
            return self._is_forward and record["event"].get("allowed") is False
        return record["outcome"] in ("block", "cancel") or record.get("approval", {}).get("allowed") is False

    def _has_text(self, value: Any) -> bool:
        if isinstance(value, str):
            return self.text in value.casefold()
        if isinstance(value, dict):
            return any(map(self._has_text, [*value, *value.values()]))
        if isinstance(value, list):
            return any(map(self._has_text, value))
        return type(value) in (int, float) and str(value) == self.text


def _searched(record: LogRecord) -> Iterator[object]:
    yield from (record.get(field) for field in ("id", "reason", "warnings", "event", "ctx", "result", "approval"))
    yield from (step.get("detail") for step in record["steps"])


def _packed_number(text: str) -> bytes | None:
    try:
        return pack(int(text) if text.removeprefix("-").isdecimal() and len(text) < 19 else float(text))
    except ValueError:
        return None
