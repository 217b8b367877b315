"""Pages through the log, and says on stderr whatever kept a page from being complete."""

import asyncio
import sys
from collections import Counter
from collections.abc import AsyncIterator
from typing import NamedTuple

from bus_middleware.cli.log_lines import describe_damage
from bus_middleware.errors import UnavailableError
from bus_middleware.protocol.log import MAX_PAGE, LogPage, LogRecord, Overtaken, Query
from bus_middleware.protocol.operations import READ_LOG
from bus_middleware.transport.link import Link

_POLL_S = 0.15
_OVERTAKEN: dict[Overtaken, str] = {
    "expired": "retention has overtaken the cursor, so some records were never read; going on from the oldest",
    "replaced": "the log was restored, cut back or made anew since the cursor's place; going on with what is new in it",
}


class Newest(NamedTuple):
    records: AsyncIterator[LogRecord]
    """Oldest first."""
    cursor: int
    older: int | None
    by_rule: Counter[str]


class Pages:
    def __init__(self, link: Link) -> None:
        self.warnings: set[str] = set()
        self._link = link

    async def read(self, query: Query, timeout: float = 60) -> LogPage:
        page = await self._link.call(READ_LOG, query, timeout)
        found = [f"the log is damaged ({describe_damage(d)}); run `busmw log --verify`" for d in page.get("damage", ())]
        found = [warning for warning in found if warning not in self.warnings]
        for warning in [*found, _OVERTAKEN[page["overtaken"]]] if "overtaken" in page else found:
            print(f"busmw: {warning}", file=sys.stderr)
            self.warnings.add(warning)
        return page

    async def back(self, query: Query, before: int | None) -> AsyncIterator[LogPage]:
        while before is not None:
            yield (page := await self.read(query | {"before": before}))
            before = page["older"]

    async def newest(self, filters: Query, limit: int) -> Newest:
        """Walks back to the oldest page wanted. Past the first few, pages are read twice to keep memory flat."""
        page = await self.read(filters | {"limit": limit} if limit else {"limit": 1})
        cursor, by_rule = page["cursor"], Counter(page.get("byRule", {}))
        pages: list[list[LogRecord] | Query] = [page["records"]] if limit else []
        held = len(page["records"])
        while held < limit and page["older"] is not None:
            query = filters | {"before": page["older"], "limit": limit - held}
            page = await self.read(query)
            held += len(page["records"])
            by_rule.update(page.get("byRule", {}))
            pages.append(page["records"] if held <= MAX_PAGE else query | {"limit": len(page["records"])})
            if not page["records"]:
                pages.pop()

        async def records() -> AsyncIterator[LogRecord]:
            for kept in reversed(pages):
                for record in kept if isinstance(kept, list) else (await self.read(kept))["records"]:
                    yield record

        return Newest(records(), cursor, page["older"] if limit else cursor + 1, by_rule)

    async def forward(self, query: Query, *, follow: bool) -> AsyncIterator[LogPage]:
        """To the present end of the log. With `follow` it goes on, and outlasts a restart of the service or of NATS."""
        end = None
        while True:
            try:
                page = await self.read(query | {"limit": MAX_PAGE}, 10 if follow else 60)
            except UnavailableError:
                if not follow:
                    raise
                await asyncio.sleep(_POLL_S)
                continue
            yield page
            query = query | {"after": page["cursor"], "mark": page.get("mark")}
            end = min(end or page["end"], page["end"])
            if not follow and page["cursor"] >= end:
                return
            if page["cursor"] == page["end"]:
                await asyncio.sleep(_POLL_S)
