"""Which commits hold a regression that a nightly sweep has measured against its reference."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ci_prof.compare.history import trends
from ci_prof.compare.history.trends import Sample
from ci_prof.records.cases import Gates
from ci_prof.records.comparison import CaseComparison, MetricChange
from ci_prof.records.metrics import FOLLOWED

MOST_RANGES = 3
_COMPARED = ("unchanged", "improved", "inconclusive", "regressed")


@dataclass(frozen=True)
class Range:
    """The commits after `good`, up to `bad`."""

    good: str
    bad: str


def leading(case: CaseComparison) -> MetricChange | None:
    """Latency or instructions if that regressed, and else the first metric that did."""
    return next((each for each in case.metrics if each.verdict == "regressed"), None)


def locate(
    case: CaseComparison, gates: Gates, earlier: Sequence[Sample], places: Mapping[str, int], head: str
) -> list[Range]:
    """`earlier` ends with tonight's sample if there is one. `places` counts the branch's commits from its first.

    Steps in the history are believed only as far as they explain what lockstep measured.
    """
    reference = case.reference or head
    samples = [each for each in earlier if each.commit in places]
    metric = leading(case)
    # A loss of accuracy is found by the sweeps' verdicts, as wrong outputs are.
    metric = None if metric and metric.name == "accuracy" else metric
    whole = math.log1p((metric.change_pct or 0) / 100) if metric else 0
    if metric and metric.name in FOLLOWED and whole > 0:
        steps = [
            step
            for step in trends.steps(trends.Columns(samples), metric.name, gates.metrics.get(metric.name))
            if step.source == "change" and places[samples[step.bad].commit or ""] > places[reference]
        ]
        found = _explaining(_lasting(steps), whole)
        if found:
            later = (max(samples[step.good].commit or "", reference, key=places.__getitem__) for step in found)
            return [Range(good, samples[step.bad].commit or "") for good, step in zip(later, found, strict=True)]
    for night in reversed(samples):
        drift = night.point.drift
        if drift and drift.reference == reference and drift.verdict in _COMPARED and night.commit not in (None, head):
            then = math.log1p(drift.changes_pct.get(metric.name, 0) / 100) if metric else 0
            if then <= whole / 2 and (whole > 0 or drift.verdict != "regressed"):
                return [Range(str(night.commit), head)]
            break
    return [Range(reference, head)]


def _lasting(steps: Sequence[trends.Step]) -> list[trends.Step]:
    """The rises that no later fall of about their size has undone."""
    rises: list[trends.Step] = []
    for step in steps:
        size = math.log1p(step.change_pct / 100)
        if size > 0:
            rises.append(step)
        elif undone := [each for each in rises if abs(math.log1p(each.change_pct / 100) + size) < -size / 4]:
            rises.remove(undone[-1])
    return rises


def _explaining(rises: Sequence[trends.Step], whole: float) -> list[trends.Step]:
    """The newest rises that add up to the whole. None if they come to under half of it."""
    chosen: list[trends.Step] = []
    explained = 0.0
    for step in reversed(rises[-MOST_RANGES:]):
        if explained < 0.8 * whole:
            chosen.insert(0, step)
            explained += math.log1p(step.change_pct / 100)
    return chosen if explained >= whole / 2 else []
