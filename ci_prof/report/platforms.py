"""Head on several targets, side by side."""

from typing import NamedTuple

from ci_prof.config.cases import with_id
from ci_prof.records.comparison import Comparison
from ci_prof.report import wording

MOST_TARGETS = 8


class Grid(NamedTuple):
    targets: list[str]
    rows: list[list[str]]


def grid(comparison: Comparison) -> Grid | None:
    """Latency alone, since a count of instructions is no time. None unless a model was timed on two targets."""
    cells: dict[str, dict[str, str]] = {}
    for case in sorted(comparison.cases, key=lambda case: case.id):
        if latency := case.metric("latency"):
            row = wording.metric_row(latency)
            name = with_id(case.case.replace(target="local", cores=None)).id
            change = f" ({row.change})" if latency.change_pct is not None else ""
            cells.setdefault(name, {})[case.case.target] = row.head + change
    shared = {name: own for name, own in cells.items() if len(own) > 1}
    targets = sorted({target for own in shared.values() for target in own})[:MOST_TARGETS]
    rows = [[name, *(own.get(target, wording.NOTHING) for target in targets)] for name, own in shared.items()]
    return Grid(targets, rows) if rows else None
