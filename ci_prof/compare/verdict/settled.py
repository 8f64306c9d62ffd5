"""The settled latency of sustained runs. They are too few for a confidence interval, so their range stands in."""

import math
from collections.abc import Sequence

from ci_prof.compare.verdict import metrics
from ci_prof.compare.verdict.statistics import Estimate
from ci_prof.records.cases import Gates
from ci_prof.records.comparison import MetricChange
from ci_prof.records.metrics import Gate, MetricName
from ci_prof.records.sustained import RUNS_TO_DECIDE, SustainedRun

NAME: MetricName = "settled_latency"

Runs = Sequence[SustainedRun]


def judge(base: Runs, head: Runs, gates: Gates) -> MetricChange:
    """One run may have met a warm room or a busy device, so only enough runs that all agree can fail a gate."""
    gate = gates.metrics.get(NAME, metrics.NO_GATE)
    (fastest, slowest), own = _range(head), metrics.settled_ns(head)
    change = MetricChange(name=NAME, evidence=None, base=None, head=own)
    if base:
        (least, most), before = _range(base), metrics.settled_ns(base)
        estimate = Estimate(math.log(own / before), (math.log(fastest / most), math.log(slowest / least)))
        change = metrics.judge_noisy(NAME, "paired", before, lambda _: estimate, metrics.Rates(1, 1), gate)
        change = change.replace(confidence_pct=None, detectable_pct=None)
    if len(head) < RUNS_TO_DECIDE and change.verdict in ("regressed", "improved"):
        change = change.replace(verdict="inconclusive")
    return with_limit(change, gate, head)


def with_limit(change: MetricChange, gate: Gate, head: Runs) -> MetricChange:
    at_least = _range(head)[0] if len(head) >= RUNS_TO_DECIDE else 0
    return metrics.with_limit(change, gate, metrics.settled_ns(head), at_least)


def is_over_gate(base: Runs, head: Runs, gates: Gates) -> bool:
    change = judge(base, head, gates)
    return change.verdict == "regressed" or metrics.is_suspect(change)


def _range(runs: Runs) -> tuple[float, float]:
    return min(each.settled_range_ns[0] for each in runs), max(each.settled_range_ns[1] for each in runs)
