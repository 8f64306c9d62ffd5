"""The table and the charts of sustained runs."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ci_prof.records.comparison import CaseFigures
from ci_prof.records.sustained import Moment, SustainedRun
from ci_prof.units import format_change, format_quantity

TITLE = "Running without pause"
HEADINGS = ("Run", "First", "Settled", "Slower by", "Latency over time", "Hottest sensor", "Clock")
_BARS = "▁▂▃▄▅▆▇█"
_BARS_IN_A_LINE = 12
# A chart spans at least this part of its lowest value, so that noise is not drawn as a trend.
_LEAST_SPAN = 0.2


class Figure(NamedTuple):
    title: str
    of: Callable[[Moment], float | None]
    format: Callable[[float], str]


class TimeChart(NamedTuple):
    """Each line is its side, its title, and its points in percent of the width and height."""

    title: str
    low: str
    high: str
    seconds: float
    lines: list[tuple[str, str, str]]


_LATENCY = Figure("Latency", lambda moment: moment.latency_ns, lambda ns: format_quantity(ns, "ns"))
_HEAT = Figure("Hottest sensor", lambda moment: moment.hottest_c, lambda celsius: f"{celsius:.0f} °C")
_CLOCK = Figure("Clock", lambda moment: moment.clock_khz, lambda khz: f"{khz / 1e6:.2f} GHz")


def rows(cases: Sequence[CaseFigures]) -> list[tuple[str, ...]]:
    """Each starts with its case's id, before the cells of the HEADINGS."""
    return [
        (
            case.id,
            f"{title}, {run.planned_s:g} s",
            _LATENCY.format(run.first_ns),
            _LATENCY.format(run.settled_ns) + ("" if run.has_settled else ", still moving"),
            format_change(100 * (run.settled_ns / run.first_ns - 1)),
            _bars(_values(run, _LATENCY)),
            *(_course(run, figure) for figure in (_HEAT, _CLOCK)),
        )
        for case in cases
        for _, title, run in _runs(case)
    ]


def charts(case: CaseFigures) -> Iterator[TimeChart]:
    """Of the figures that the device shows."""
    runs = list(_runs(case))
    for figure in (_LATENCY, _HEAT, _CLOCK):
        if not (every := [value for _, _, run in runs for value in _values(run, figure)]):
            continue
        (low, high), seconds = _scale(every), max(run.moments[-1].at_s for _, _, run in runs) or 1
        lines = []
        for side, title, run in runs:
            known = ((each.at_s, value) for each in run.moments if (value := figure.of(each)) is not None)
            points = (f"{100 * at / seconds:.1f},{100 * (high - value) / (high - low):.1f}" for at, value in known)
            lines.append((side, title, " ".join(points)))
        yield TimeChart(figure.title, figure.format(low), figure.format(high), seconds, lines)


def _runs(case: CaseFigures) -> Iterator[tuple[str, str, SustainedRun]]:
    for side, own in case.sustained.items():
        for number, run in enumerate(own, 1):
            yield side, f"{side} {number}" if own[1:] else side, run


def _values(run: SustainedRun, figure: Figure) -> list[float]:
    return [value for value in map(figure.of, run.moments) if value is not None]


def _course(run: SustainedRun, figure: Figure) -> str:
    values = _values(run, figure)
    return f"{figure.format(values[0])} {_bars(values)} {figure.format(values[-1])}" if values else "unknown"


def _scale(values: Sequence[float]) -> tuple[float, float]:
    low = min(values)
    return low, max(*values, low + (_LEAST_SPAN * abs(low) or 1))


def _bars(values: Sequence[float]) -> str:
    count = min(_BARS_IN_A_LINE, len(values))
    parts = (sorted(values[len(values) * at // count : len(values) * (at + 1) // count]) for at in range(count))
    middles = [part[len(part) // 2] for part in parts]
    low, high = _scale(middles)
    return "".join(_BARS[round((len(_BARS) - 1) * (value - low) / (high - low))] for value in middles)
