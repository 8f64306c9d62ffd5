"""The gates on figures that have no noise: those of a model's files, and its count of instructions."""

from ci_prof.compare.judged import JudgedCase
from ci_prof.compare.verdict import metrics, placement
from ci_prof.records.artifacts import ModelFacts
from ci_prof.records.cases import Gates
from ci_prof.records.comparison import MetricChange
from ci_prof.records.metrics import Gate
from ci_prof.records.results import SideResult


def with_files(case: JudgedCase, base: SideResult | None, head: SideResult, gates: Gates) -> JudgedCase:
    before, after = base.model if base else None, head.model
    compares = before and _has_same_delegate(before, after)
    return case.replace(
        metrics=(*_of_files(before, after, gates), *placement.changes(before, after, gates)),
        new_portable_operators=metrics.new_portable_operators(before, after) if before and compares else {},
        portable_operators=after.portable_operators,
        placement=placement.compared(before, after),
        lost_delegate=placement.lost_delegate(before, after),
    )


def _has_same_delegate(base: ModelFacts, head: ModelFacts) -> bool:
    return base.delegate_calls > 0 and base.backends == head.backends


def _of_files(base: ModelFacts | None, head: ModelFacts, gates: Gates) -> list[MetricChange]:
    before = metrics.exact_values(base) if base else {}
    changes = []
    for name, value in metrics.exact_values(head).items():
        if head.placement and name in metrics.OF_PLACEMENT:
            continue
        gate = gates.metrics.get(name, metrics.NO_GATE)
        if name == "portable_operators" and not (base and _has_same_delegate(base, head)):
            # With no delegate, no operator can fall out of it.
            gate = Gate(limit=gate.limit)
        changes.append(metrics.judge_exact(name, before.get(name), value, gate))
    return changes


def of_count(before: float | None, head: SideResult, gates: Gates) -> list[MetricChange]:
    """Nothing for a side that was not counted."""
    if head.instructions is None:
        return []
    gate = gates.metrics.get("instructions", metrics.NO_GATE)
    return [metrics.judge_exact("instructions", before, head.instructions, gate)]
