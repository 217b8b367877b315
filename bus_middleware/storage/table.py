"""What all stored records share."""

import time

from bus_middleware.errors import BusError
from bus_middleware.hooks.model import Json

FORMAT = 1


def stamped(fields: Json) -> Json:
    return {"format": FORMAT, **fields}


def readable(record: Json | None) -> Json:
    """The record, or an empty one if there is none."""
    if record and record.get("format") != FORMAT:
        raise BusError(f"a stored record has format {record.get('format')}; upgrade this service to read it")
    return record or {}


def clock_ms() -> int:
    return int(time.time() * 1000)
