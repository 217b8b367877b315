"""Latencies and outcomes, counted once from the records. `/metrics`, OTLP and `busmw top` all read these counts.

An OpenTelemetry histogram takes microseconds for each value, and a record has one for every step. So values are only
listed as they come, and put into buckets a second's worth at a time.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from math import ceil, log
from operator import add
from typing import Any, Literal, NamedTuple

# fmt: off
BOUNDS_MS = (
    0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.5, 2, 3, 5, 7.5, 10, 15, 25, 50, 75, 100,
    150, 250, 500, 750, 1_000, 2_500, 5_000, 10_000, 15_000, 30_000, 120_000, 600_000,
)
# fmt: on
BOUNDS_S = tuple(round(bound / 1000, 6) for bound in BOUNDS_MS)
BIN_RATIO = 1.04
"""Percentiles come from finer bins than those buckets: bin N holds the times up to BIN_RATIO ** N milliseconds."""
LEAST_MS = 0.001
MAX_SERIES = 1_000
OTHER = "(other)"
"""The plugin and handler of all that comes after MAX_SERIES."""
UNCHECKED = "unchecked"
"""Counted beside a hook's outcomes: events that an outage or a limit kept from their handlers."""

Record = Mapping[str, Any]


class Series(NamedTuple):
    """One handler or, with no plugin, the whole of a hook's decisions."""

    hook: str
    plugin: str = ""
    handler: str = ""


@dataclass(slots=True)
class Tally:
    buckets: list[int] = field(default_factory=lambda: [0] * (len(BOUNDS_MS) + 1))
    """Each up to and including its bound; the last has none."""
    sum_ms: float = 0.0
    statuses: Counter[str] = field(default_factory=Counter)
    """A handler's statuses, or a hook's outcomes."""
    max_ms: float = 0.0
    bins: Counter[int] = field(default_factory=Counter)
    other_refusals: int = 0
    """Those that no status shows: by a handler's failure, or by the end of an approval."""
    _quantiles: dict[float, float] = field(default_factory=dict, init=False, compare=False)
    """Plots ask again and again about steps that no longer change, on the loop that decides calls."""

    @property
    def count(self) -> int:
        return sum(self.buckets)

    def add(self, other: "Tally") -> None:
        self.buckets = list(map(add, self.buckets, other.buckets))
        self.sum_ms += other.sum_ms
        self.statuses.update(other.statuses)
        self.max_ms = max(self.max_ms, other.max_ms)
        self.bins.update(other.bins)
        self.other_refusals += other.other_refusals
        self._quantiles.clear()

    def quantile(self, share: float) -> float | None:
        """In milliseconds: the time that this share did not pass, or at most 4% more."""
        if not self.bins:
            return None
        if share not in self._quantiles:
            numbers = sorted(self.bins)
            below = list(accumulate(self.bins[number] for number in numbers))
            number = numbers[bisect_left(below, share * below[-1])]
            self._quantiles[share] = round(min(BIN_RATIO**number, self.max_ms), 4)
        return self._quantiles[share]


class Tallies(defaultdict[Series, Tally]):
    def __init__(self) -> None:
        super().__init__(Tally)

    def add(self, others: Iterable[tuple[Series, Tally]]) -> None:
        for series, tally in others:
            self[series].add(tally)


def _bins(times: list[float]) -> Counter[int]:
    """`times` are sorted."""
    bins, start = Counter[int](), 0
    while start < len(times):
        number = ceil(log(max(times[start], LEAST_MS), BIN_RATIO))
        end = bisect_right(times, BIN_RATIO**number, start + 1)
        bins[number] += end - start
        start = end
    return bins


def _other_causes(refused: Record) -> list[Record]:
    """The steps that led to a refusal without being one."""
    if refused.get("approval"):
        return [step for step in refused["steps"] if step["status"] == "ask"]
    if refused.get(UNCHECKED) or any(step["status"] in ("block", "cancel") for step in refused["steps"]):
        return []
    return list(refused["steps"][-1:])  # a failure that refuses ends the decision


class Metrics:
    def __init__(self, leaves_out: Callable[[str], bool] = lambda plugin: False) -> None:
        self._leaves_out = leaves_out
        self._totals = Tallies()
        self._recent = Tallies()
        self._times: defaultdict[str, defaultdict[str, defaultdict[str, list[float]]]] = defaultdict(
            lambda: defaultdict(lambda: defaultdict(list))
        )
        self._unusual: defaultdict[tuple[str, str, str], list[str]] = defaultdict(list)  # all but `allow` and `pass`
        self._other_refusals = Counter[Series]()

    def count(self, hook: str, records: Sequence[Record]) -> None:
        times = self._times[hook][""][""]
        for record in records:
            times.append(record["ms"])
            if record["outcome"] != "allow":
                self._unusual[hook, "", ""].append(record["outcome"])
                if record["outcome"] in ("block", "cancel"):
                    self._other_refusals.update(Series(hook, s["plugin"], s["handler"]) for s in _other_causes(record))
            if record.get(UNCHECKED):
                self._unusual[hook, "", ""].append(UNCHECKED)
        self.count_steps(hook, [step for record in records for step in record["steps"]])

    def count_steps(self, hook: str, steps: Iterable[Record]) -> None:
        times = self._times[hook]
        for step in steps:
            times[step["plugin"]][step["handler"]].append(step["ms"])
            if step["status"] != "pass":
                self._unusual[hook, step["plugin"], step["handler"]].append(step["status"])

    def count_late_refusal(self, hook: str, askers: Iterable[str]) -> None:
        """For a call that was counted as `ask`. Each asker is `plugin/handler`."""
        for series in (Series(hook), *(Series(hook, *asker.split("/", 1)) for asker in askers)):
            self._other_refusals[series] += 1

    def totals(self) -> Tallies:
        """A copy of all that has been counted."""
        self._fold()
        copy = Tallies()
        copy.add(self._totals.items())
        return copy

    def take_recent(self) -> Tallies:
        """What has been counted since this was last called. Call it every second, to free the listed values."""
        self._fold()
        recent, self._recent = self._recent, Tallies()
        return recent

    def _fold(self) -> None:
        while self._times:
            hook, plugins = self._times.popitem()
            for plugin, handlers in plugins.items():
                for handler, times in handlers.items():
                    self._file(Series(hook, plugin, handler), times)
        for series in list(self._other_refusals):
            self._file(series, [])

    def _file(self, series: Series, times: list[float]) -> None:
        statuses = Counter(self._unusual.pop(series, ()))
        other_refusals = self._other_refusals.pop(series, 0)
        if self._leaves_out(series.plugin):
            return
        statuses["pass" if series.plugin else "allow"] = len(times) - statuses.total() + statuses[UNCHECKED]
        times.sort()
        edges = [0, *(bisect_right(times, bound) for bound in BOUNDS_MS), len(times)]
        tally = Tally([high - low for low, high in pairwise(edges)], sum(times), statuses, max(times, default=0.0))
        tally.bins, tally.other_refusals = _bins(times), other_refusals
        if series.plugin and series not in self._totals and len(self._totals) >= MAX_SERIES:
            series = Series(series.hook, OTHER, OTHER)
        self._totals[series].add(tally)
        self._recent[series].add(tally)


class Family(NamedTuple):
    """One metric at one moment, for either exporter. Its name is OpenTelemetry's; histograms are in seconds."""

    name: str
    kind: Literal["counter", "gauge", "histogram"]
    description: str
    labels: tuple[str, ...]
    points: Mapping[Any, Any]
    """By the labels' values: a number, or a histogram's Tally."""
