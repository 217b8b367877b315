"""The values that a session's trusted sources have given, kept in plugin state as salted hashes.

Each kind keeps only its latest, so the record has a bounded size. Forgetting a value can only cause a question.
"""

import secrets
from base64 import b64encode
from hashlib import blake2b

from bus_middleware.errors import BusError, LimitError
from bus_middleware.hooks.model import Json
from bus_middleware.protocol.state import session_of
from bus_middleware.worker.context import Context

MOST = {"addresses": 1_000, "words": 2_000, "results": 4_000}
"""At 9 bytes each, a quarter of what the policy may keep for a session. One kind never pushes out another."""
_WHEN_FULL = 16
"""What `MOST` is divided by when the session's state has no room."""


class Known:
    """`record` is `{salt, KIND: hashes with spaces between, the oldest first}`."""

    def __init__(self, record: Json | None) -> None:
        self._record = record

    def has(self, value: str) -> bool:
        if not self._record:
            return False
        hashed = _hash(self._record["salt"], value)
        return any(hashed in self._record.get(kind, "") for kind in MOST)


async def remember(ctx: Context, key: str, **values: list[str]) -> None:
    """Never fails for want of state: the prompt or the result goes on, and a call that needs it is asked about."""
    if not (any(values.values()) and session_of(ctx.wire())):
        return
    try:
        try:
            await ctx.state.update(key, lambda record: _with(record, values, 1))
        except LimitError:
            await ctx.state.update(key, lambda record: _with(record, values, _WHEN_FULL))
    except BusError as error:
        ctx.note = f"Its values were not stored, so they vouch for nothing: {error}"


def _with(record: Json | None, values: dict[str, list[str]], divisor: int) -> Json:
    record = record or {"salt": secrets.token_hex(16)}
    changed = {"salt": record["salt"]}
    for kind, most in MOST.items():
        most //= divisor
        new = {_hash(record["salt"], value) for value in [*dict.fromkeys(values.get(kind, ()))][:most]}
        old = [hashed for hashed in record.get(kind, "").split() if hashed not in new]
        changed[kind] = " ".join([*old, *sorted(new)][-most:])  # sorted, so that the order of a text is not kept
    return changed


def _hash(salt: str, value: str) -> str:
    """48 bits are enough: the model never sees the salt, so a collision cannot be searched for."""
    return b64encode(blake2b(value.encode(errors="surrogatepass"), digest_size=6, key=salt.encode()).digest()).decode()
