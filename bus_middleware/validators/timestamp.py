"""`timestamp`: dates in a call lie near now. Models tend to write the year of their training."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property
from itertools import islice
from typing import Literal

from pydantic import Field

from bus_middleware.hooks.events import ToolCall
from bus_middleware.hooks.model import Json
from bus_middleware.masking import shorten
from bus_middleware.tools.fields import FieldError, walk
from bus_middleware.validators.base import Check, Site, Validator
from bus_middleware.validators.units import DottedPaths, Duration, spell_duration
from bus_middleware.worker.context import Context

MAX_NAMED = 5  # faults in one refusal
MAX_TIMES = 50_000  # at one dotted path

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_NUMBER = re.compile(r"-?[0-9]{1,24}(\.[0-9]{1,12})?")
_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9:.,+Z -]{2,32})?|[0-9]{8}T[0-9:.,+Z-]{2,32}")

Value = int | float | str


class Timestamp(Validator):
    fields: DottedPaths = Field(description="Dotted paths in the params; `*` is any element.")
    unit: Literal["s", "ms", "us", "ns"] = Field("ms", description="Of epoch numbers and digit strings.")
    past: Duration = timedelta(days=180)
    future: Duration = timedelta(days=180)
    timezone: str = Field("UTC", description="Of ISO text that has no offset, such as Asia/Shanghai.")

    def handler(self, site: Site) -> Check:
        paths = [".".join(f"{step.removesuffix('?')}?" for step in field.split(".")) for field in self.fields]
        self.zone  # noqa: B018 - a wrong name fails at load

        async def check(event: ToolCall, ctx: Context) -> Json | None:
            faults = list(islice(self._faults(paths, event.params, ctx.now), MAX_NAMED + 1))
            if len(faults) > MAX_NAMED:
                faults[-1] = "More are wrong; check them all."
            return {"block": True, "blockReason": f"{site.name}: {' '.join(faults)}"} if faults else None

        return check

    @cached_property
    def zone(self) -> tzinfo:
        if self.timezone == "UTC":
            return UTC
        from zoneinfo import ZoneInfo

        try:
            return ZoneInfo(self.timezone)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"timezone: {self.timezone!r:.60} is not known (try Asia/Shanghai or UTC)") from None

    def _faults(self, paths: list[str], params: Json, now: datetime) -> Iterator[str]:
        for path in paths:
            try:
                for count, (field, value) in enumerate(walk(params, path)):
                    if count == MAX_TIMES:
                        raise FieldError(f"{field} is past the limit of {MAX_TIMES} times a call; split the call.")
                    if fault := self._fault(value, now):
                        yield f"{shorten(field, 200)} {fault}"
            except FieldError as error:
                yield shorten(str(error), 300)

    def _fault(self, value: object, now: datetime) -> str | None:
        if isinstance(value, bool) or not isinstance(value, Value):
            return self._unreadable(now)
        if self._fits(value, now):
            return None
        if (number := _number(value)) is not None and (fault := self._wrong_unit(number, now)):
            return fault
        moment = self._read(value)
        if moment is None:
            return self._unreadable(now)
        likely = self._in_the_right_year(value, now)
        window = f"at most {spell_duration(self.past)} before now and {spell_duration(self.future)} after"
        advice = f"Send a time {window}." if likely is None else f"Did you mean {likely}?"
        return f"is {_spell(moment)}, {_distance(moment - now)}; now is {_spell(now)}. {advice}"

    def _wrong_unit(self, number: float, now: datetime) -> str | None:
        for unit in _PER_SECOND.keys() - {self.unit}:
            converted = int(number * _PER_SECOND[self.unit] // _PER_SECOND[unit])
            fault = f"is in {_UNITS[unit]}, not {_UNITS[self.unit]}"
            if self._fits(converted, now):
                return f"{fault}. Did you mean {converted}?"
            if likely := self._in_the_right_year(converted, now):
                return f"{fault}, and in the wrong year. Did you mean {likely}?"
        return None

    def _in_the_right_year(self, value: Value, now: datetime) -> Value | None:
        return next((other for other in self._other_years(value, now) if self._fits(other, now)), None)

    def _unreadable(self, now: datetime) -> str:
        epoch = int(now.timestamp() * _PER_SECOND[self.unit])
        return f"is not a time. Send epoch {_UNITS[self.unit]} or ISO 8601 text; now is {epoch}, {_spell(now)}."

    def _fits(self, value: Value, now: datetime) -> bool:
        moment = self._read(value)
        return moment is not None and -self.past <= moment - now <= self.future

    def _read(self, value: Value) -> datetime | None:
        with suppress(ValueError, OverflowError):
            if (number := _number(value)) is not None:
                return _EPOCH + timedelta(seconds=number / _PER_SECOND[self.unit])
            if _ISO.fullmatch(text := str(value).strip().upper()):
                moment = datetime.fromisoformat(text)
                return moment.replace(tzinfo=moment.tzinfo or self.zone).astimezone(UTC)
        return None

    def _other_years(self, value: Value, now: datetime) -> Iterator[Value]:
        """The same day and time in this year and its neighbours, spelt as `value` is."""
        moment = self._read(value)
        if not (moment and 180 < abs((moment - now).days) < 3660):  # nearer or further, the mistake is not in the year
            return
        number = _number(value)
        for year in (now.year, now.year + 1, now.year - 1):
            if number is None:
                yield f"{year:04}{str(value).strip()[4:]}"
                continue
            with suppress(ValueError, OverflowError):  # 29 February
                local = moment.astimezone(self.zone)
                shift = local.replace(year=year).astimezone(UTC) - moment
                yield int(number) + int(shift.total_seconds()) * _PER_SECOND[self.unit]


def _number(value: Value) -> int | float | None:
    if not isinstance(value, str):
        return value if abs(value) < 1e24 else None
    match = _NUMBER.fullmatch(value.strip())
    return None if match is None else float(match[0]) if match[1] else int(match[0])


def _spell(moment: datetime) -> str:
    return moment.isoformat(timespec="seconds" if moment.second else "minutes").replace("+00:00", "Z")


def _distance(delta: timedelta) -> str:
    seconds = abs(delta.total_seconds())
    sizes = (("days", 86_400), ("hours", 3_600), ("minutes", 60))
    name, size = next(((name, size) for name, size in sizes if seconds >= 2 * size), ("seconds", 1))
    return f"{seconds / size:.0f} {name} {'ago' if delta < timedelta() else 'from now'}"
