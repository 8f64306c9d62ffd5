"""Paired evidence: both sides measured in one job. The launch is the statistical unit."""

import math
import statistics as plain
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ci_prof.compare.verdict import metrics, statistics
from ci_prof.compare.verdict.statistics import Estimate
from ci_prof.records.cases import Gates, Look
from ci_prof.records.comparison import MetricChange
from ci_prof.records.metrics import MetricName
from ci_prof.records.plan import Design
from ci_prof.records.results import Launch

LEAST_ROUNDS_FOR_SPREAD = 4


@dataclass(frozen=True)
class _Ratios:
    """The logarithms of head over base, one for each launch or block of launches, with how noisy each was."""

    logs: Sequence[float]
    spreads: Sequence[float] | None = None

    def estimate(self, alpha: float) -> Estimate:
        return statistics.centre(self.logs, alpha, self.spreads)


def judge(
    base: Sequence[Launch], head: Sequence[Launch], gates: Gates, design: Design, look: Look = "last"
) -> list[MetricChange]:
    """Latency comes first."""
    return list(_changes(base, head, gates, design, look))


def _changes(
    base: Sequence[Launch], head: Sequence[Launch], gates: Gates, design: Design, look: Look
) -> Iterator[MetricChange]:
    for name in metrics.measured(base, head):
        gate, alpha = gates.metrics.get(name, metrics.NO_GATE), design.alpha(name, look)
        ratios = _latency_ratios(base, head, alpha) if name == "latency" else _ratios(name, base, head)
        rates = metrics.Rates(alpha, design.alpha_of_unchanged(look))
        change = metrics.judge_noisy(name, "paired", metrics.typical(name, base), ratios.estimate, rates, gate)
        yield metrics.with_noisy_limit(change, gate, head, alpha)


def is_clear(base: Sequence[Launch], head: Sequence[Launch], gates: Gates, design: Design) -> bool:
    """Whether to stop early: latency's interval is on one side of the threshold, and no other gate is in doubt.

    That asks more than a verdict does. A change near the threshold gets the whole budget, so that a lucky early look
    cannot turn one just under it into a regression.
    """
    return all(map(_is_settled, _changes(base, head, gates, design, "early")))


def is_undecided(base: Sequence[Launch], head: Sequence[Launch], look: Look, gates: Gates, design: Design) -> bool:
    """Whether an estimate fails a gate or a limit, and nothing has surely failed. Without a base, only limits count."""
    changes = judge(base, head, gates, design, look) if base else metrics.limits_of(head, gates, design)
    return all(each.verdict != "regressed" for each in changes) and any(map(metrics.is_suspect, changes))


def has_moved(base: Sequence[Launch], head: Sequence[Launch], gates: Gates, design: Design) -> bool:
    return metrics.has_moved(next(_changes(base, head, gates, design, "last")))


def _ratios(name: MetricName, base: Sequence[Launch], head: Sequence[Launch]) -> _Ratios:
    block = max(metrics.block_size(name, base), metrics.block_size(name, head))
    return _Ratios(_logs(metrics.per_launch(name, base, block), metrics.per_launch(name, head, block)))


def _latency_ratios(base: Sequence[Launch], head: Sequence[Launch], alpha: float) -> _Ratios:
    """A launch's is the median over its rounds, whose two turns met the same noise."""
    refill_ns = min(map(_refill_ns, (base, head)))
    rounds = [
        _logs(_warm_turns(old, refill_ns), _warm_turns(new, refill_ns)) for old, new in zip(base, head, strict=True)
    ]
    enough = min(map(len, rounds)) >= LEAST_ROUNDS_FOR_SPREAD
    ratios = _Ratios(list(map(plain.median, rounds)), list(map(_median_deviation, rounds)) if enough else None)
    return _without_order_effect(ratios, [launch.started_first for launch in head], alpha)


def _refill_ns(launches: Sequence[Launch]) -> float:
    """What winning back the caches adds to a step. Left in on both sides, it would make a change seem smaller."""
    if not launches[0].cold_turns:
        return 0
    return max(0, plain.median(plain.median(launch.turns_ns) - launch.latency_ns for launch in launches))


def _warm_turns(launch: Launch, refill_ns: float) -> list[float]:
    """A turn that was quicker than the refill suggests keeps a quarter of its time, so that it has a logarithm."""
    return [max(turn - refill_ns, turn / 4) for turn in launch.turns_ns or [launch.latency_ns]]


def _without_order_effect(ratios: _Ratios, head_first: Sequence[bool | None], alpha: float) -> _Ratios:
    """Where starting second makes a side slower or faster, each launch is averaged with one of the other order.

    That halves the number of samples, so it pays only if the effect is larger than the noise. The choice looks at the
    differences within those pairs, which stay the same if the sides are swapped, so it cannot favour a side.
    """
    firsts, seconds = ([at for at, first in enumerate(head_first) if first is wanted] for wanted in (True, False))
    pairs = list(zip(firsts, seconds, strict=False))
    if len(pairs) < statistics.least_samples(alpha):
        return ratios
    effects = [(ratios.logs[one] - ratios.logs[other]) / 2 for one, other in pairs]
    # Twice the median deviation of an effect is about the standard deviation of one launch.
    if abs(plain.median(effects)) <= 2 * _median_deviation(effects):
        return ratios
    spreads = ratios.spreads and [math.hypot(ratios.spreads[one], ratios.spreads[other]) for one, other in pairs]
    return _Ratios([(ratios.logs[one] + ratios.logs[other]) / 2 for one, other in pairs], spreads)


def _median_deviation(values: Sequence[float]) -> float:
    """It follows the majority of the rounds, as the launch's median does, and not the few that were interrupted."""
    middle = plain.median(values)
    return plain.median(abs(value - middle) for value in values)


def _logs(base: Sequence[float], head: Sequence[float]) -> list[float]:
    """Two programs of the user's may have been given different numbers of runs."""
    return [math.log(new) - math.log(old) for old, new in zip(base, head, strict=False)]


def _is_settled(change: MetricChange) -> bool:
    if change.over_limit:
        return True
    if change.verdict is None:
        return metrics.is_large_rise(change) == metrics.is_large_rise(change, surely=True)
    if change.verdict == "inconclusive":
        return change.name != "latency" and not metrics.is_suspect(change)
    if change.verdict == "unchanged" or (change.verdict == "improved" and change.name != "latency"):
        return True
    assert change.interval_pct and change.threshold_pct is not None
    low, high = change.interval_pct
    return low >= change.threshold_pct or (100 + high) * (100 + change.threshold_pct) <= 100 * 100
