"""A tuning as Markdown, and as one HTML file that needs no network."""

from typing import NamedTuple

from ci_prof.records.tuning import Candidate, TuningResult
from ci_prof.report import markdown, pages, tuning

# A bar ends at this many times the original's, so that one slow candidate does not flatten the rest.
LONGEST_RATIO = 1.5


class _Bar(NamedTuple):
    """Places are percentages of the column's width."""

    end: float
    original: float
    interval: tuple[float, float] | None
    kind: str


def as_markdown(result: TuningResult) -> str:
    return markdown.template("tuning.md.j2").render(result=result, tuning=tuning)


def as_html(result: TuningResult) -> str:
    longest = min(LONGEST_RATIO, max(each.ratio for each in result.candidates))
    bars = [_bar(each, longest) for each in result.candidates]
    return pages.render("tuning.html.j2", result=result, tuning=tuning, bars=bars)


def _bar(each: Candidate, longest: float) -> _Bar | None:
    def place(change_pct: float) -> float:
        return round(min(100, (100 + change_pct) / longest), 1)

    if each.accuracy is None or each.change_pct is None or each.failure:
        return None
    state, interval = each.accuracy.state, each.cost.interval_pct if each.cost else each.interval_pct
    kind = "plain" if state == "original" else "right" if each.accurate else "open"
    return _Bar(
        end=place(100 * (each.ratio - 1)),
        original=place(0),
        interval=(place(interval[0]), place(interval[1])) if interval and state != "original" else None,
        kind="wrong" if state in ("lost", "wrong-outputs") else kind,
    )
