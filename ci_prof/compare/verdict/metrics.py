"""Reads each metric from a side's result, and judges its change against its gate."""

import math
import statistics as plain
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ci_prof import runtimes
from ci_prof.compare.verdict import statistics
from ci_prof.compare.verdict.statistics import Estimate
from ci_prof.launching.timings import tail_of
from ci_prof.records.artifacts import ModelFacts
from ci_prof.records.cases import Evidence, Gates, Verdict
from ci_prof.records.comparison import MetricChange
from ci_prof.records.metrics import METRICS, Gate, MetricName
from ci_prof.records.plan import Design
from ci_prof.records.results import Launch, SideResult
from ci_prof.records.sustained import SustainedRun

FIELD_OF_NOISY = {name: metric.of_launch for name, metric in METRICS.items() if metric.of_launch}
NO_GATE = Gate()
OF_PLACEMENT: tuple[MetricName, ...] = ("portable_operators", "partitions")
# Fewer inferences have no 95th percentile.
LEAST_FOR_TAIL = 20


@dataclass(frozen=True)
class Rates:
    """The two-sided error rates of the interval that can raise an alarm, and of the one that can say `unchanged`."""

    alarm: float
    unchanged: float


def measured(*sides: Sequence[Launch]) -> list[MetricName]:
    """The noisy metrics that every launch has, latency first."""
    return [name for name, key in FIELD_OF_NOISY.items() if all(getattr(each, key) for own in sides for each in own)]


def block_size(name: MetricName, launches: Sequence[Launch]) -> int:
    """How many launches give one figure. A slow model needs several for a tail."""
    if name != "tail_latency":
        return 1
    fewest = min(launch.inferences for launch in launches)
    return min(len(launches), math.ceil(LEAST_FOR_TAIL / max(1, fewest)))


def per_launch(name: MetricName, launches: Sequence[Launch], block: int | None = None) -> list[float]:
    block = block or block_size(name, launches)
    if block == 1:
        return [getattr(launch, FIELD_OF_NOISY[name]) for launch in launches]
    blocks = (launches[start : start + block] for start in range(0, len(launches) - block + 1, block))
    pooled = ([turn for launch in own for turn in launch.turns_ns or [launch.latency_ns]] for own in blocks)
    return list(map(tail_of, pooled))


def typical(name: MetricName, launches: Sequence[Launch]) -> float:
    return plain.median(per_launch(name, launches))


def of_job(side: SideResult) -> dict[MetricName, float]:
    """One figure for each noisy metric. The tail is that of all the job's inferences, as in every stored baseline."""
    names = [name for name in measured(side.launches) if name != "tail_latency"] if side.launches else []
    values: dict[MetricName, float] = {name: typical(name, side.launches) for name in names}
    if side.tail_latency_ns:
        values["tail_latency"] = side.tail_latency_ns
    values = {name: values[name] for name in FIELD_OF_NOISY if name in values}
    return values | {"settled_latency": settled_ns(side.sustained)} if side.sustained else values


def settled_ns(runs: Sequence[SustainedRun]) -> float:
    return plain.median(each.settled_ns for each in runs)


def exact_values(model: ModelFacts) -> dict[MetricName, float]:
    """Three figures are 0 for a model to which they do not apply. Any other is then None."""
    always = runtimes.named(model.runtime).file_metrics
    applies = {
        "planned_memory": model.planned_memory_bytes,
        "portable_operators": model.placement or model.delegate_calls or model.portable_operators,
        "partitions": model.placement,
    }
    values = {name: getattr(model, metric.of_files) for name, metric in METRICS.items() if metric.of_files}
    known = (name for name, value in values.items() if value is not None)
    return {name: values[name] for name in known if name in always or applies.get(name, True)}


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


def judge_noisy(
    name: MetricName, evidence: Evidence, base: float, at_rate: Callable[[float], Estimate], rates: Rates, gate: Gate
) -> MetricChange:
    """`at_rate` estimates the logarithm of head over base. The interval that is shown is the one that decided."""
    estimate, rate = at_rate(rates.alarm), rates.alarm
    head = base * math.exp(estimate.value)
    threshold_pct = _threshold_pct(gate, base, head)
    outcome = None if threshold_pct is None else verdict(estimate, threshold_pct)
    detectable_pct = _detectable_pct(estimate, threshold_pct)
    if threshold_pct is not None and outcome == "inconclusive":
        narrower = at_rate(rates.unchanged)
        if verdict(narrower, threshold_pct) == "unchanged":
            estimate, rate, outcome = narrower, rates.unchanged, "unchanged"
    low, high = estimate.interval or (None, None)
    return MetricChange(
        name=name,
        evidence=evidence,
        base=base,
        head=head,
        change_pct=statistics.percent(estimate.value),
        interval_pct=None if low is None or high is None else (statistics.percent(low), statistics.percent(high)),
        confidence_pct=100 * (1 - rate) if estimate.interval else None,
        detectable_pct=detectable_pct,
        threshold_pct=threshold_pct,
        floor=gate.floor if threshold_pct != gate.change_pct else None,
        verdict=outcome,
    )


def _threshold_pct(gate: Gate, base: float, head: float) -> float | None:
    """Relative to the smaller side, so that swapping the sides gives the mirrored verdict."""
    return None if gate.change_pct is None else max(gate.change_pct, 100 * gate.floor / min(base, head))


def _detectable_pct(estimate: Estimate, threshold_pct: float | None) -> float | None:
    if estimate.interval is None or threshold_pct is None:
        return None
    margin = (estimate.interval[1] - estimate.interval[0]) / 2
    # The margin is 2.7 standard errors or more, so this part of it covers the estimate's own scatter.
    return statistics.percent(max(_log(threshold_pct), margin) + 0.6 * margin)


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


def limits_of(head: Sequence[Launch], gates: Gates, design: Design) -> list[MetricChange]:
    """Head's own figures against its limits."""
    return [
        with_noisy_limit(
            MetricChange(name=name, evidence=None, base=None, head=typical(name, head)),
            gates.metrics.get(name, NO_GATE),
            head,
            design.alpha(name, "early"),
        )
        for name in measured(head)
    ]


def with_limit(change: MetricChange, gate: Gate, head: float, at_least: float) -> MetricChange:
    if gate.limit is None:
        return change
    # The figure that is shown comes from the base's and the ratio. It must not hide that head's own is over.
    change = change.replace(limit=gate.limit, head=head if change.head <= gate.limit < head else change.head)
    if at_least > gate.limit:
        return change.replace(over_limit=True, verdict="regressed")
    if head > gate.limit and change.verdict != "regressed":
        return change.replace(verdict="inconclusive")
    return change


def is_suspect(change: MetricChange) -> bool:
    """The best estimate fails the gate, but noise could explain it."""
    if change.verdict != "inconclusive" or METRICS[change.name].higher_is_better:
        return False
    over_threshold = change.threshold_pct is not None and (change.change_pct or 0) >= change.threshold_pct
    return over_threshold or (change.limit is not None and change.head > change.limit)


def is_large_rise(change: MetricChange, *, surely: bool = False) -> bool:
    """Whether a metric without a gate has risen by so much that it is told all the same."""
    if (large := METRICS[change.name].large_rise) is None or not change.base or change.change_pct is None:
        return False
    threshold_pct = _threshold_pct(large, change.base, change.head) or 0
    is_sure = bool(change.interval_pct and change.interval_pct[0] >= threshold_pct / 2)
    return change.change_pct >= threshold_pct and (is_sure or not surely)


def has_moved(change: MetricChange) -> bool:
    """Whether the change itself is real and reaches the threshold, whatever a limit did to the verdict."""
    if change.interval_pct is None or change.change_pct is None or change.threshold_pct is None:
        return False
    estimate = Estimate(_log(change.change_pct), (_log(change.interval_pct[0]), _log(change.interval_pct[1])))
    return verdict(estimate, change.threshold_pct) in ("regressed", "improved")


def _log(percent: float) -> float:
    return math.log1p(max(percent, -99.9999) / 100)
