"""Rates and latencies of the last minutes."""

from typing import Annotated, Any, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

STEP_S = 5
HISTORY_S = 300


class StatsQuery(TypedDict, total=False):
    windowS: Annotated[int, Field(ge=STEP_S, le=HISTORY_S, description="The seconds to sum over; 60 by default.")]
    history: Annotated[bool, Field(description="Whether to include the history; true by default.")]


class Plot(TypedDict):
    """One value for each step, oldest first; the last step ends at `historyEnd`."""

    rate: list[float]
    p50: list[float | None]
    p99: list[float | None]
    refusals: list[int]
    failures: list[int]


class Row(TypedDict):
    """`rate` is per second, over the last few seconds. The rest covers the window; times are in milliseconds."""

    hook: NotRequired[str]
    plugin: NotRequired[str]
    handler: NotRequired[str]
    rate: float
    count: int
    p50: float | None
    p99: float | None
    refusals: int
    failures: int
    statuses: dict[str, int]
    history: NotRequired[Plot]


class Stats(TypedDict):
    windowS: int
    stepS: int
    historyEnd: int
    inFlight: int
    total: Row
    """Of decisions: observations are left out."""
    hooks: list[Row]
    handlers: list[Row]


class Counted(TypedDict):
    """Service to every service: what it has counted in the last second."""

    service: str
    tallies: list[list[Any]]
    details: NotRequired[list[list[Any]]]
    """For each tally, its bins and its other refusals. An older service neither sends nor reads them."""
