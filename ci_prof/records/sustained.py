"""A side that ran without pause, as it does in a camera or a chat app."""

from pydantic import Field, NonNegativeFloat, PositiveFloat

from ci_prof.records.base import Record

# Of each side. The first alone is made, unless it is over a gate.
RUNS_TO_DECIDE = 3


class Moment(Record):
    """One stretch of the run, which ended at `at_s`, and the device's state in it."""

    at_s: NonNegativeFloat
    latency_ns: PositiveFloat
    hottest_c: float | None = None
    clock_khz: int | None = None
    thermal_status: int | None = None


class SustainedRun(Record):
    """`first_ns` is the median of its first twentieth, and `settled_ns` that of its last quarter.

    `settled_range_ns` holds the middle half of that quarter's moments. It `has_settled` if the one before was alike.
    """

    planned_s: PositiveFloat
    first_ns: PositiveFloat
    settled_ns: PositiveFloat
    settled_range_ns: tuple[PositiveFloat, PositiveFloat]
    has_settled: bool
    moments: tuple[Moment, ...] = Field(min_length=1)
