"""Compares the log with the verdicts that hosts were given."""

from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from sys import intern

from bus_middleware.runtime.retrying import ELECTION_S, retry
from bus_middleware.service.log.records import stored_records
from bus_middleware.storage.streams import Stream
from bus_middleware.transport.address import locate
from bus_middleware.transport.connection import open_link


@dataclass
class Audit:
    given: Counter[str] = field(default_factory=Counter)
    missing: Counter[str] = field(default_factory=Counter)
    """Verdicts by host."""
    repeated: int = 0
    different: int = 0


async def read_log() -> list[tuple[str, str]]:
    """Each record's id and outcome."""
    found = []
    async with open_link(locate("service")) as link:
        stream = Stream(link, "log", link.subjects.event("*"))
        first, last = 1, (await stream.state()).last
        while first <= last and (messages := await retry(partial(stream.read, first, max_bytes=16 << 20), ELECTION_S)):
            found += [(r["id"], intern(r["outcome"])) for message in messages for _, r in stored_records(message.data)]
            first = messages[-1].sequence + 1
    return found


def compare(log: list[tuple[str, str]], verdicts: dict[str, Path]) -> Audit:
    """Lists the ids of missing records beside each host's file."""
    outcomes = dict(log)
    audit = Audit(repeated=len(log) - len(outcomes))
    for host, path in verdicts.items():
        with path.open() as lines, path.with_suffix(".missing").open("w") as missing:
            for event_id, outcome in map(str.split, lines):
                audit.given[host] += 1
                if event_id not in outcomes:
                    audit.missing[host] += 1
                    missing.write(f"{event_id}\n")
                audit.different += outcomes.get(event_id, outcome) != outcome
    return audit
