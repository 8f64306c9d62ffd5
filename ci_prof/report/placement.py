"""The words and the table for what a delegate took, and for a case that was judged on that alone."""

from collections.abc import Sequence
from typing import NamedTuple

from ci_prof.records.cases import Verdict
from ci_prof.records.comparison import CaseFigures, Comparison, MetricChange
from ci_prof.records.placement import ComparedPlacement, CpuCalls
from ci_prof.records.sources import Source
from ci_prof.units import listed, plural

# Every runtime's own, which has no placement.
DEFAULT_DELEGATE = "XNNPACK"
HEADINGS = ("On the CPU", "Source", "Calls")
OVERVIEW = ("Delegate", "Ran on", "Operators on the CPU", "Partitions")
# Those of a case that was not timed, so that it never reads like one that was.
TITLES: dict[Verdict, str] = {
    "unchanged": "Passed on placement alone",
    "improved": "Better placement",
    "no-baseline": "Placement only",
}
MOST_NAMED = 5
MOST_ROWS = 20


class PlacementRow(NamedTuple):
    """The last row may stand for all that there is no room for, and then has no `operator`."""

    operator: str
    remark: str
    sources: tuple[Source, ...]
    calls: str


def delegate_of(case: CaseFigures) -> str:
    return case.placement.delegate if case.placement else DEFAULT_DELEGATE


def gist(case: CaseFigures) -> str:
    if (placed := case.placement) is None:
        return "head uses only the CPU"
    if not placed.partitions:
        return f"{placed.delegate} takes none of the model"
    rest = f"all but {plural(placed.calls_outside, 'operator')}" if placed.outside else "every operator"
    return f"{placed.delegate} takes {rest}, in {plural(placed.partitions, 'partition')}"


def on_the_cpu(case: CaseFigures) -> str:
    return f"{plural(case.placement.calls_outside if case.placement else 0, 'operator')} on the CPU"


def overview(case: CaseFigures) -> tuple[str, str, str, str]:
    """The cells under OVERVIEW."""

    def counts(change: MetricChange | None) -> str:
        if change is None:
            return "-"
        return (
            f"{change.head:,.0f}" if change.base in (None, change.head) else f"{change.base:,.0f} → {change.head:,.0f}"
        )

    ran_on = "a software GPU" if case.untimed and case.untimed.ran else "nothing"
    delegate = case.lost_delegate or delegate_of(case)
    return delegate, ran_on, counts(case.metric("portable_operators")), counts(case.metric("partitions"))


def untimed_among(comparison: Comparison) -> str:
    """The end of the headline of several cases that pass, which would otherwise vouch for the time of them all."""
    cases = [case for case in comparison.cases if case.untimed]
    if not cases or comparison.exit_code or len(comparison.cases) == 1:
        return ""
    ran = any(case.untimed and case.untimed.ran for case in cases)
    if len(cases) == len(comparison.cases):
        return f"; nothing {'was timed' if ran else 'ran'}"
    was = "was" if len(cases) == 1 else "were"
    return f"; {plural(len(cases), 'case')} {was} judged on placement alone, and not {'timed' if ran else 'run'}"


def untimed_in_brief(case: CaseFigures) -> str:
    return "nothing was timed" if case.untimed and case.untimed.ran else "nothing ran"


def untimed(case: CaseFigures) -> list[str]:
    """What was not checked, and why."""
    if (own := case.untimed) is None:
        return []
    if own.ran:
        return [f"Time and peak memory are unchecked, since it ran on a software GPU: {own.name}."]
    runner = "the runner" if "head" in own.sides else "the base's runner"
    return [
        f"Nothing ran, since {runner} lacks {own.name}. Only the file was judged, so time, peak memory, outputs and "
        "accuracy are unchecked."
    ]


def failed_gate(change: MetricChange, case: CaseFigures) -> str | None:
    """With the operators' names. None where the figures say it all."""
    placed = case.placement
    if change.name == "partitions" and placed and not placed.partitions:
        return gist(case)
    if change.name == "partitions" and case.lost_delegate:
        return f"the model no longer uses {case.lost_delegate}"
    if change.name == "partitions" and placed and not change.over_limit:
        return f"{placed.delegate} went from {change.base:.0f} to {change.head:.0f} partitions"
    if change.name != "portable_operators":
        return None
    if change.over_limit and change.limit == 0:
        names = list(dict.fromkeys(each.name for each in placed.outside)) if placed else list(case.portable_operators)
        verb = "run" if names[1:] else "runs"
        return f"full delegation is required, and {_named(names)} {verb} outside {delegate_of(case)}"
    if placed and placed.fallen:
        names = list(dict.fromkeys(each.name for each in placed.fallen))
        return f"{_named(names)} fell off {placed.delegate}{_first_line(placed.fallen)}"
    return None


def remedy(failed: Sequence[MetricChange], case: CaseFigures) -> str:
    """A sentence to follow those gates, where no one operator is to blame."""
    if not (case.placement and not case.placement.partitions and any(each.name == "partitions" for each in failed)):
        return ""
    return f". Export the model for {case.placement.delegate}, or take that out of the model's `backend`"


def _first_line(rows: Sequence[CpuCalls]) -> str:
    own = (row.source for row in rows if row.source and row.source.in_repository)
    lines = list(dict.fromkeys(f"{source.file}:{source.line}" for source in own))
    return f"{', first' if lines[1:] else ''} at `{lines[0]}`" if lines else ""


def _named(names: Sequence[str]) -> str:
    shown, rest = [f"`{name}`" for name in names[:MOST_NAMED]], names[MOST_NAMED:]
    return listed([*shown, plural(len(rest), "other kind")] if rest else shown)


def of_calls(calls: CpuCalls, placed: ComparedPlacement) -> str:
    """The start of a finding."""
    where = f"fell off {placed.delegate}" if calls.new else f"is not taken by {placed.delegate}"
    times = f" {calls.calls} times" if calls.calls > 1 else ""
    return f"`{calls.name}` {where}, and runs on the CPU{times}"


def rows(case: CaseFigures, most: int | None = MOST_ROWS) -> list[PlacementRow]:
    outside = case.placement.outside if case.placement else ()
    shown, rest = outside[:most], outside[len(outside) if most is None else most :]
    found = [
        PlacementRow(
            each.name,
            "; ".join(filter(None, ("new" if each.new else "", each.reason))),
            (each.source,) if each.source else (),
            f"{each.calls:,}",
        )
        for each in shown
    ]
    others = PlacementRow("", f"{len(rest):,} more, in report.html", (), f"{sum(each.calls for each in rest):,}")
    return [*found, others] if rest else found
