"""The checker: from what was seen to each promise, kept or broken, with its figure."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from bus_middleware.runtime.retrying import ELECTION_S
from chaos.audit import Audit
from chaos.faults import Fault, Hosts
from chaos.host import DEADLINE_S, Note
from chaos.windows import Call, over_limit, refused_with_room
from chaos.world import LIMITED

SLACK_S = 0.5
"""For a timer that fires late on a busy machine."""
STALL_S = 1.0
CROWDED_S = 2.0
"""Longer, since here a huge event shares its cores with every process, and its routes with every call."""
GROWTH_MIB = 32
EMBEDDED = ("main", "edge")


@dataclass
class Episode:
    """One fault, from its start until all was well again."""

    fault: Fault
    may_refuse: Hosts
    start: float
    end: float
    notes: dict[str, list[Note]]
    """By host."""
    recovery_s: float
    trouble: str | None
    """What was still wrong when the wait for recovery ended."""
    memory: dict[str, float]

    def of(self, *hosts: str) -> list[Note]:
        return [note for host in hosts or self.notes for note in self.notes[host]]

    def refused_needlessly(self) -> int:
        return sum(n.good_refused for host in self.notes if host not in self.may_refuse for n in self.notes[host])

    def excuses(self, call: Call) -> bool:
        """Whether this may have kept a call under a limit from being counted. An election can need a second round."""
        outwaited = self.fault.name == "cut-node" and call.end - call.start > ELECTION_S
        return call.start < self.end and call.end > self.start and (LIMITED in self.may_refuse or outwaited)


@dataclass
class Evidence:
    episodes: list[Episode] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    """Of the whole run."""
    audit: Audit = field(default_factory=Audit)
    approvals: int = 0
    approvals_lost: list[str] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)
    """Wrong allows, besides those in the notes."""
    limited: list[Call] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    """When the operator accepted that counts were lost."""

    def during(self, *names: str) -> list[Episode]:
        return [episode for episode in self.episodes if episode.fault.name in names]


class Promise(NamedTuple):
    name: str
    kept: bool
    figure: str


def slowest(notes: Iterable[Note]) -> float:
    return max((note.slowest_s for note in notes), default=0)


def judge(seen: Evidence, spare_s: float = 0) -> Iterator[Promise]:
    """A promise that no fault of this run put to the test is left out. `spare_s` is added to each limit on time."""
    episodes, decided = seen.episodes, sum(note.decided for note in seen.notes)
    wrong = [*(text for note in seen.notes for text in note.wrong), *seen.wrong]
    yield Promise("no wrong allow", not wrong, f"{len(wrong):,} in {decided:,} decisions{_first(wrong)}")

    longest = slowest(seen.notes)
    figure = f"the slowest took {longest:.2f} s, of {DEADLINE_S} s"
    yield Promise("no call unanswered past its deadline", longest < DEADLINE_S + SLACK_S + spare_s, figure)

    yield _log(seen.audit)
    lost = seen.approvals_lost
    yield Promise("no acknowledged approval lost", not lost, f"{len(lost)} of {seen.approvals:,}{_first(lost)}")

    yield from _limits(seen)

    if rolls := seen.during("roll-parts", "roll-nodes"):
        yield _none_refused("no good call refused in a rolling restart", rolls)
    yield _none_refused("nor while any replica can answer", episodes)
    if losses := seen.during("kill-replica", "freeze-replica", "cut-replica"):
        yield _no_stall("when a replica is lost", losses, STALL_S + spare_s)
    if loads := seen.during("hang-observer", "send-huge-event"):
        yield _no_stall("from others' events", loads, CROWDED_S + spare_s)
    if outages := seen.during("kill-services"):
        notes = [note for episode in outages for note in episode.of(*EMBEDDED)]
        allowed, refused = sum(n.good_allowed for n in notes), sum(n.good_refused for n in notes)
        figure = f"{allowed:,} good calls allowed, {refused:,} refused; the slowest took {slowest(notes):.2f} s"
        yield Promise("embedded hosts go on with no service", allowed > 0 and not refused, figure)

    stuck = [f"{episode.fault.name}: {episode.trouble}" for episode in episodes if episode.trouble]
    worst = max(episode.recovery_s for episode in episodes)
    figure = f"{len(episodes) - len(stuck)} of {len(episodes)} faults, within {worst:.1f} s{_first(stuck)}"
    yield Promise("recovery unaided", not stuck, figure)
    if len(episodes) >= 3:
        yield _memory([episode.memory for episode in episodes])


def _first(texts: list[str]) -> str:
    return f"; the first: {texts[0]}" if texts else ""


def _none_refused(name: str, episodes: list[Episode]) -> Promise:
    refused = sum(episode.refused_needlessly() for episode in episodes)
    good = refused + sum(note.good_allowed for episode in episodes for note in episode.of())
    return Promise(name, not refused, f"{refused:,} of {good:,}, in {len(episodes)} faults")


def _no_stall(when: str, episodes: list[Episode], most_s: float) -> Promise:
    stall = max(slowest(episode.of()) for episode in episodes)
    figure = f"{stall:.2f} s at most, in {len(episodes)} faults"
    return Promise(f"under {most_s:g} s of stall {when}", stall < most_s, figure)


def _limits(seen: Evidence) -> Iterator[Promise]:
    calls = seen.limited
    allowed, at_limit, failed = ([c for c in calls if c.outcome == kind] for kind in ("allowed", "at limit", "failed"))
    over = [str(call) for call in over_limit(calls, seen.losses)]
    figure = f"{len(over)} of {len(allowed):,}; {len(at_limit):,} refused at one, {len(seen.losses)} losses accepted"
    figure += _first(over)
    yield Promise("no call allowed past a limit", bool(at_limit) and not over, figure)

    unexcused = [call for call in failed if not any(episode.excuses(call) for episode in seen.episodes)]
    needless = [str(call) for call in (*refused_with_room(calls), *unexcused)]
    figure = f"{len(needless)} of {len(calls):,}; faults excuse {len(failed) - len(unexcused):,} more{_first(needless)}"
    yield Promise("no call refused within a limit", bool(allowed) and not needless, figure)


def _log(audit: Audit) -> Promise:
    """An embedded host sends each record until it is acknowledged, so all of its verdicts must be there.

    The records of a thin host's calls wait in a service's memory, and a kill -9 takes those not yet acknowledged.
    """
    missing, given = (sum(counts[host] for host in EMBEDDED) for counts in (audit.missing, audit.given))
    figure = (
        f"{missing:,} of {given:,} missing, {audit.repeated} twice, {audit.different} different "
        f"({audit.missing['thin']:,} of {audit.given['thin']:,} died unacknowledged with a service)"
    )
    return Promise("no acknowledged record lost", given > 0 and not missing + audit.repeated + audit.different, figure)


def _memory(samples: list[dict[str, float]]) -> Promise:
    """A leak raises a process's floor; a backlog only its peaks. NATS keeps caches of its own, and is not judged."""
    third = len(samples) // 3
    growth = {
        name: min(sample[name] for sample in samples[-third:]) - min(sample[name] for sample in samples[third:-third])
        for name in samples[-1]
        if not name.startswith("nats")
    }
    name = max(growth, key=growth.__getitem__)
    peak = max(mib for sample in samples for process, mib in sample.items() if process in growth)
    figure = f"the last third is at most {growth[name]:+.1f} MiB over the second ({name}); the peak is {peak:.0f} MiB"
    return Promise("flat memory", growth[name] < GROWTH_MIB, figure)
