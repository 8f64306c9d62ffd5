"""The geometry of the HTML report's charts, in percent of their width and height."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ci_prof.records.comparison import CaseComparison, LevelTable
from ci_prof.report import memory as by_owner
from ci_prof.report import operators
from ci_prof.traces.categories import CATEGORIES, categorise
from ci_prof.units import Unit, format_quantity

# A case may have 560 launches. So many, evenly chosen by rank, show their distribution as well.
MOST_DOTS = 80
_LEAST_DEGREES = 4


class Interval(NamedTuple):
    """The band is the changes that pass."""

    zero: float
    estimate: float
    low: float
    high: float
    band: tuple[float, float]


class Stack(NamedTuple):
    label: str
    total: str
    parts: list[tuple[int, float, str]]


class Spread(NamedTuple):
    sides: dict[str, list[tuple[float, float]]]
    low: str
    high: str


class Heat(NamedTuple):
    points: list[tuple[float, float, bool]]
    low_c: float
    high_c: float
    seconds: float


def interval(case: CaseComparison) -> Interval | None:
    """Each on its own scale, or one case that doubled would flatten the rest."""
    main = case.metric(case.measure)
    if main is None or main.change_pct is None:
        return None
    low, high = main.interval_pct or (main.change_pct, main.change_pct)
    threshold = main.threshold_pct or 0
    start, end = min(low, -threshold), max(high, threshold)

    def at(percent: float) -> float:
        return round(4 + 92 * (percent - start) / (end - start), 1) if end > start else 50

    return Interval(at(0), at(main.change_pct), at(low), at(high), (at(-threshold), at(threshold)))


def sides(case: CaseComparison) -> list[Stack]:
    totals: dict[str, dict[str, float]] = {"base": defaultdict(float), "head": defaultdict(float)}
    for row in case.operators:
        totals["base"][categorise(row.base_name) if row.base_name else row.category] += row.base or 0
        totals["head"][row.category] += row.head or 0
    return _stacks(totals, operators.unit_of(case))


def levels(table: LevelTable) -> list[Stack]:
    totals = {str(level.isa): {str(name): part for name, part in level.categories.items()} for level in table.levels}
    return _stacks(totals, "ns" if table.unit == "ns" else "count")


def memory(case: CaseComparison) -> list[Stack]:
    totals = {str(side): by_owner.owners(use) for side, use in case.memory.items()}
    return _stacks(totals, "bytes", by_owner.OWNERS)


def _stacks(totals: Mapping[str, Mapping[str, float]], unit: Unit, names: Sequence[str] = CATEGORIES) -> list[Stack]:
    sums = {label: total for label, own in totals.items() if (total := sum(own.values()))}
    return [
        Stack(
            label,
            format_quantity(total, unit),
            [
                (
                    index,
                    round(100 * part / max(sums.values()), 2),
                    f"{name}: {format_quantity(part, unit)} ({part / total:.0%})",
                )
                for index, name in enumerate(names)
                if (part := totals[label].get(name))
            ],
        )
        for label, total in sums.items()
    ]


def spread(case: CaseComparison) -> Spread | None:
    if not (every := [value for own in case.launches_ns.values() for value in own]):
        return None
    low, high = min(every), max(every)

    def dots(values: Sequence[float]) -> list[tuple[float, float]]:
        chosen = sorted(values)[:: -(-len(values) // MOST_DOTS) or 1]
        # Steps of the golden ratio keep neighbours from covering each other.
        return [
            (round(2 + 96 * (v - low) / (high - low), 1) if high > low else 50, round(20 + 60 * (i * 0.618 % 1)))
            for i, v in enumerate(chosen)
        ]

    return Spread(
        {side: dots(own) for side, own in case.launches_ns.items()},
        format_quantity(low, "ns"),
        format_quantity(high, "ns"),
    )


def heat(case: CaseComparison) -> Heat | None:
    if not (readings := case.temperatures):
        return None
    low, seconds = min(each.hottest_c for each in readings) - 1, max(each.at_s for each in readings) or 1
    high = max(low + _LEAST_DEGREES, max(each.hottest_c for each in readings) + 1)
    points = [
        (round(100 * r.at_s / seconds, 1), round(100 * (high - r.hottest_c) / (high - low), 1), r.discarded)
        for r in readings
    ]
    return Heat(points, low, high, seconds)
