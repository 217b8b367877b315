"""The records of one shape in a store. Each is stamped with its format, and is checked when it is read."""

from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar, cast

from bus_middleware.errors import BusError
from bus_middleware.protocol.wire import validate
from bus_middleware.storage.store import Store

FORMAT = 1

Record = TypeVar("Record", bound=Mapping[str, Any])
Result = TypeVar("Result")


class Table(Generic[Record]):
    """Its keys in the store start with `prefix`. Where there is no record, None stands for it."""

    def __init__(self, store: Store, shape: type[Record], prefix: str = "") -> None:
        self._store, self._shape, self._prefix = store, shape, prefix

    async def get(self, key: str) -> Record | None:
        return self._read((await self._store.get(self._prefix + key))[0])

    async def create(self, key: str, record: Record) -> bool:
        """False if there already is one."""
        return await self._store.swap(self._prefix + key, _stamped(record), 0) is not None

    async def update(self, key: str, change: Callable[[Record | None], Record | None]) -> Record | None:
        """Applies `change` atomically, and returns the record as it then stands. `change` may run several times."""
        stored, _ = await self._store.update(self._prefix + key, lambda old: _stamped(change(self._read(old))))
        return cast(Record | None, stored)

    async def transact(self, key: str, change: Callable[[Record | None], tuple[Record | None, Result]]) -> Result:
        """As `Store.transact`."""

        def apply(old: Any) -> tuple[Any, Result]:
            new, result = change(self._read(old))
            return _stamped(new), result

        return await self._store.transact(self._prefix + key, apply)

    async def keys(self) -> list[str]:
        """For a table whose prefix is one token and a dot. Some may have been removed."""
        return [key.removeprefix(self._prefix) for key in await self._store.keys(self._prefix.removesuffix("."))]

    async def remove(self, key: str) -> None:
        await self._store.remove(self._prefix + key)

    async def remove_if(self, key: str, condition: Callable[[Record], bool]) -> None:
        """Leaves a record alone that is written meanwhile."""
        stored, revision = await self._store.get(self._prefix + key)
        if (record := self._read(stored)) is not None and condition(record):
            await self._store.remove(self._prefix + key, revision)

    def _read(self, stored: Any) -> Record | None:
        if stored is None:
            return None
        if stored.get("format") != FORMAT:
            raise BusError(f"a stored record has format {stored.get('format')}; upgrade this service to read it")
        validate(self._shape, stored)
        return cast(Record, stored)  # with any fields that a later release has added


def _stamped(record: Mapping[str, Any] | None) -> Any:
    return None if record is None else {"format": FORMAT, **record}
