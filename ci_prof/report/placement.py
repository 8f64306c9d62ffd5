"""The words and the table for what a delegate took, and for a case that was judged on that alone."""

from collections.abc import Sequence
from typing import NamedTuple

from ci_prof.records.comparison import CaseFigures, MetricChange
from ci_prof.records.placement import ComparedPlacement, CpuCalls
from ci_prof.records.sources import Source
from ci_prof.units import listed, plural

# Every runtime's own, which has no placement.
DEFAULT_DELEGATE = "XNNPACK"
HEADINGS = ("On the CPU", "Source", "Calls")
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
        return "head needs no delegate but XNNPACK"
    if not placed.partitions:
        return f"{placed.delegate} takes none of the model"
    rest = f"all but {plural(placed.calls_outside, 'operator')}" if placed.outside else "every operator"
    return f"{placed.delegate} takes {rest}, in {plural(placed.partitions, 'partition')}"


def untimed_in_brief(case: CaseFigures) -> str:
    return "nothing was timed" if case.untimed and case.untimed.ran else "nothing ran"


def untimed(case: CaseFigures) -> list[str]:
    """What was not checked, and why."""
    if (own := case.untimed) is None:
        return []
    if own.ran:
        return [
            f"It ran on {own.name}, a software GPU. That shows placement and outputs; time and memory are unchecked."
        ]
    runner = "the runner" if "head" in own.sides else "the base's runner"
    return [
        f"Nothing ran, since {runner} lacks {own.name}. It is judged on its placement and its files alone: time, "
        "peak memory and outputs are unchecked."
    ]


def failed_gate(change: MetricChange, case: CaseFigures) -> str | None:
    """With the operators' names. None where the figures say it all."""
    placed = case.placement
    if change.name == "partitions" and case.lost_delegate:
        return f"the model no longer uses {case.lost_delegate}"
    if change.name == "partitions" and placed and not change.over_limit:
        return f"{placed.delegate} was split from {change.base:.0f} into {change.head:.0f} partitions"
    if change.name != "portable_operators":
        return None
    if change.over_limit and change.limit == 0:
        names = list(dict.fromkeys(each.name for each in placed.outside)) if placed else list(case.portable_operators)
        verb = "run" if names[1:] else "runs"
        return f"full delegation is required, and {_named(names)} {verb} outside {delegate_of(case)}"
    if placed and placed.fallen:
        return f"{_named(list(dict.fromkeys(each.name for each in placed.fallen)))} fell off {placed.delegate}"
    return None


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
