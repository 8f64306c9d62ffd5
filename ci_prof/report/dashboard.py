"""The history as static pages, with no script and nothing to fetch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ci_prof import files
from ci_prof.compare.trends import Sample
from ci_prof.errors import InputError
from ci_prof.records.cases import METRICS, MetricName
from ci_prof.report import pages, trends
from ci_prof.report.trends import Trend
from ci_prof.units import format_quantity

RUNS_LISTED = 30
SPARK_RUNS = 100
# Fewer runs than this are each drawn as a dot.
MOST_DOTS = 60


@dataclass(frozen=True)
class Chart:
    """In a box of 1000 by 100, which the page stretches. A line ends where the setting changes."""

    label: str
    lines: list[str]
    dots: list[tuple[float, float, int]]
    marks: list[tuple[float, str, str]]
    top: str
    bottom: str


def write(series: Mapping[str, Sequence[Sample]], folder: Path, repository_url: str | None) -> list[Trend]:
    index = folder / "index.html"
    if index.exists() and pages.MARK not in index.read_text(errors="replace")[:500]:
        raise InputError(f"{index} is not a dashboard of ci_prof's, and would be overwritten. Name another folder.")
    found = [Trend.of(case_id, samples) for case_id, samples in series.items()]
    common = {"figure": trends.figure, "metrics": METRICS, "chart": chart, "repository_url": repository_url}
    for trend in found:
        page = pages.render("history_case.html.j2", trend=trend, most=RUNS_LISTED, **common)
        files.write_text(folder / "cases" / f"{trend.id}.html", page)
    files.write_text(index, pages.render("history.html.j2", trends=found, most=SPARK_RUNS, **common))
    return found


def chart(trend: Trend, name: MetricName, most: int | None = None) -> Chart:
    values = trend.values(name)[-most if most else 0 :] or [(0, 1)]
    low, high = trends.bounds([value for _, value in values])
    first, runs = values[0][0], values[-1][0] - values[0][0]

    def x(at: float) -> float:
        return round(1000 * (at - first) / runs, 1) if runs else 500

    spots = [(x(at), round(100 * (high - value) / (high - low), 1), at) for at, value in values]
    by_setting: dict[str, list[str]] = {}
    for left, top, at in spots:
        by_setting.setdefault(trend.samples[at].point.setting, []).append(f"{left:g},{top:g}")
    label, unit = METRICS[name].label, METRICS[name].unit
    events = [
        each for each in trend.events if each.at > first and (each.kind == "break" or each.text.startswith(label))
    ]
    return Chart(
        label=label,
        # The first point twice, so that a line of one run still shows.
        lines=[" ".join([points[0], *points]) for points in by_setting.values()],
        dots=spots if len(spots) <= MOST_DOTS else [],
        marks=[(x(each.at - 0.5), each.kind, f"{trend.commits(each)}: {each.text}") for each in events],
        top=format_quantity(high, unit),
        bottom=format_quantity(low, unit),
    )
