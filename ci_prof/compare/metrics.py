"""Reads each metric from a side's result, and judges its change against its gate."""

import math
import statistics as plain
from collections.abc import Sequence

from ci_prof.compare import statistics
from ci_prof.compare.statistics import Estimate
from ci_prof.records.artifacts import ModelFacts
from ci_prof.records.cases import Evidence, Gate, MetricName, Verdict
from ci_prof.records.comparison import MetricChange
from ci_prof.records.results import Launch

FIELD_OF_NOISY: dict[MetricName, str] = {
    "latency": "latency_ns",
    "first_inference": "first_inference_ns",
    "load_time": "load_ns",
    "peak_memory": "peak_memory_bytes",
}
NO_GATE = Gate()


def measured(*sides: Sequence[Launch]) -> list[MetricName]:
    """The noisy metrics that every launch has, latency first."""
    return [name for name, key in FIELD_OF_NOISY.items() if all(getattr(each, key) for own in sides for each in own)]


def per_launch(name: MetricName, launches: Sequence[Launch]) -> list[float]:
    return [getattr(launch, FIELD_OF_NOISY[name]) for launch in launches]


def typical(name: MetricName, launches: Sequence[Launch]) -> float:
    return plain.median(per_launch(name, launches))


def exact_values(model: ModelFacts) -> dict[MetricName, float]:
    if model.runtime == "onnxruntime":
        return {"size": model.size_bytes}
    return {
        "size": model.size_bytes,
        "planned_memory": model.planned_memory_bytes,
        "portable_operators": sum(model.portable_operators.values()),
    }


def new_portable_operators(base: ModelFacts, head: ModelFacts) -> dict[str, int]:
    added = {name: calls - base.portable_operators.get(name, 0) for name, calls in head.portable_operators.items()}
    return {name: calls for name, calls in added.items() if calls > 0}


def judge_exact(name: MetricName, base: float | None, head: float, gate: Gate) -> MetricChange:
    change = MetricChange(name=name, evidence="exact", base=base, head=head, threshold_pct=gate.change_pct)
    if base is not None:
        change = change.replace(change_pct=100 * (head / base - 1) if base else None)
    if base is not None and gate.change_pct is not None:
        low, high = sorted((base, head))
        counts = high > low and high - low >= gate.floor and (high - low) * 100 >= low * gate.change_pct
        if 0 < low * gate.change_pct < gate.floor * 100:
            change = change.replace(threshold_pct=100 * gate.floor / low, floor=gate.floor)
        change = change.replace(verdict="unchanged" if not counts else "regressed" if head > base else "improved")
    return with_limit(change, gate, head, at_least=head)


def judge_noisy(name: MetricName, evidence: Evidence, base: float, estimate: Estimate, gate: Gate) -> MetricChange:
    """`estimate` is of the logarithm of head over base."""
    head = base * math.exp(estimate.value)
    # Relative to the smaller side, so that swapping the sides gives the mirrored verdict.
    threshold_pct = None if gate.change_pct is None else max(gate.change_pct, 100 * gate.floor / min(base, head))
    low, high = estimate.interval or (None, None)
    return MetricChange(
        name=name,
        evidence=evidence,
        base=base,
        head=head,
        change_pct=statistics.percent(estimate.value),
        interval_pct=None if low is None or high is None else (statistics.percent(low), statistics.percent(high)),
        threshold_pct=threshold_pct,
        floor=gate.floor if threshold_pct != gate.change_pct else None,
        verdict=None if threshold_pct is None else verdict(estimate, threshold_pct),
    )


def verdict(estimate: Estimate, threshold_pct: float) -> Verdict:
    if estimate.interval is None:
        return "inconclusive"
    low, high = estimate.interval
    threshold = _log(threshold_pct)
    if low > 0 and estimate.value >= threshold:
        return "regressed"
    if high < 0 and estimate.value <= -threshold:
        return "improved"
    return "unchanged" if (-threshold < low and high < threshold) or low == high == 0 else "inconclusive"


def with_noisy_limit(change: MetricChange, gate: Gate, head: Sequence[Launch], alpha: float) -> MetricChange:
    """Head is over its limit when the whole interval of its own launches is."""
    if gate.limit is None:
        return change
    own = statistics.centre([math.log(value) for value in per_launch(change.name, head)], alpha)
    return with_limit(change, gate, math.exp(own.value), at_least=math.exp(own.interval[0]) if own.interval else 0)


def with_limit(change: MetricChange, gate: Gate, head: float, at_least: float) -> MetricChange:
    if gate.limit is None:
        return change
    change = change.replace(limit=gate.limit)
    if at_least > gate.limit:
        return change.replace(over_limit=True, verdict="regressed")
    if head > gate.limit and change.verdict != "regressed":
        return change.replace(verdict="inconclusive")
    return change


def is_suspect(change: MetricChange) -> bool:
    """The best estimate fails the gate, but noise could explain it."""
    if change.verdict != "inconclusive":
        return False
    over_threshold = change.threshold_pct is not None and (change.change_pct or 0) >= change.threshold_pct
    return over_threshold or (change.limit is not None and change.head > change.limit)


def detectable_pct(change: MetricChange) -> float | None:
    """The least slowdown that a run as precise as this one would call regressed about 19 times in 20."""
    if change.interval_pct is None or change.threshold_pct is None:
        return None
    low, high = map(_log, change.interval_pct)
    margin = (high - low) / 2
    # The margin is three standard errors or more, so half of it covers the estimate's own scatter.
    return statistics.percent(max(_log(change.threshold_pct), margin) + margin / 2)


def has_moved(change: MetricChange) -> bool:
    """Whether the change itself is real and reaches the threshold, whatever a limit did to the verdict."""
    if change.interval_pct is None or change.change_pct is None or change.threshold_pct is None:
        return False
    estimate = Estimate(_log(change.change_pct), (_log(change.interval_pct[0]), _log(change.interval_pct[1])))
    return verdict(estimate, change.threshold_pct) in ("regressed", "improved")


def _log(percent: float) -> float:
    return math.log1p(max(percent, -99.9999) / 100)
