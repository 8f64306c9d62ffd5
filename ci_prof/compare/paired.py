"""Paired evidence: both sides measured in one job. The launch is the statistical unit."""

import math
import statistics as plain
from collections.abc import Sequence

from ci_prof.compare import metrics, statistics
from ci_prof.compare.statistics import Estimate
from ci_prof.records.cases import Gates, MetricName
from ci_prof.records.comparison import MetricChange
from ci_prof.records.plan import Design
from ci_prof.records.results import Launch

LEAST_ROUNDS_FOR_SPREAD = 4


def judge(base: Sequence[Launch], head: Sequence[Launch], gates: Gates, design: Design) -> list[MetricChange]:
    """Latency comes first."""
    changes = []
    for name in metrics.measured(base, head):
        gate = gates.metrics.get(name, metrics.NO_GATE)
        alpha = design.alpha(name, len(head))
        estimate = _estimate(name, base, head, alpha)
        change = metrics.judge_noisy(name, "paired", metrics.typical(name, base), estimate, gate)
        changes.append(metrics.with_noisy_limit(change, gate, head, alpha))
    return changes


def is_clear(base: Sequence[Launch], head: Sequence[Launch], gates: Gates, design: Design) -> bool:
    """Whether to stop early: latency's interval is on one side of the threshold, and no other gate is in doubt.

    That asks more than a verdict does. A change near the threshold gets the whole budget, so that a lucky early look
    cannot turn one just under it into a regression.
    """
    return all(map(_is_settled, judge(base, head, gates, design)))


def has_moved(base: Sequence[Launch], head: Sequence[Launch], gates: Gates, design: Design) -> bool:
    return metrics.has_moved(judge(base, head, gates, design)[0])


def _estimate(name: MetricName, base: Sequence[Launch], head: Sequence[Launch], alpha: float) -> Estimate:
    """From one figure for each launch. For latency it is the median over rounds, whose two turns met the same noise."""
    if name != "latency":
        return statistics.centre(_logs(metrics.per_launch(name, base), metrics.per_launch(name, head)), alpha)
    rounds = [
        _logs(old.turns_ns, new.turns_ns) or _logs([old.latency_ns], [new.latency_ns])
        for old, new in zip(base, head, strict=True)
    ]
    enough = min(map(len, rounds)) >= LEAST_ROUNDS_FOR_SPREAD
    spreads = list(map(_median_deviation, rounds)) if enough else None
    return statistics.centre(list(map(plain.median, rounds)), alpha, spreads)


def _median_deviation(values: Sequence[float]) -> float:
    """It follows the majority of the rounds, as the launch's median does, and not the few that were interrupted."""
    middle = plain.median(values)
    return plain.median(abs(value - middle) for value in values)


def _logs(base: Sequence[float], head: Sequence[float]) -> list[float]:
    """Two programs of the user's may have been given different numbers of runs."""
    return [math.log(new) - math.log(old) for old, new in zip(base, head, strict=False)]


def _is_settled(change: MetricChange) -> bool:
    if change.over_limit or change.verdict is None:
        return True
    if change.verdict == "inconclusive":
        return change.name != "latency" and not metrics.is_suspect(change)
    if change.verdict == "unchanged" or (change.verdict == "improved" and change.name != "latency"):
        return True
    assert change.interval_pct and change.threshold_pct is not None
    low, high = change.interval_pct
    return low >= change.threshold_pct or (100 + high) * (100 + change.threshold_pct) <= 100 * 100
