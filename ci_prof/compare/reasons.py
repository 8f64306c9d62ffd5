"""The phrases that say why a case got its verdict."""

import math
from collections.abc import Sequence

from ci_prof.records.cases import METRICS
from ci_prof.records.comparison import KernelCheck, MetricChange
from ci_prof.units import format_change, format_quantity, plural


def changed(change: MetricChange) -> str:
    metric = METRICS[change.name]
    head = format_quantity(change.head, metric.unit)
    if change.limit is not None and (change.over_limit or change.head > change.limit):
        return f"{metric.label} {head} is over its limit of {format_quantity(change.limit, metric.unit)}"
    if change.name == "portable_operators":
        return f"{plural(round(change.head - (change.base or 0)), 'more operator')} outside the delegate"
    return f"{metric.label} {'rose to ' + head if change.change_pct is None else format_change(change.change_pct)}"


def unchanged(latency: MetricChange) -> str:
    if latency.threshold_pct is None:
        return f"{changed(latency)}, which has no gate; the other gates passed"
    return f"latency is within {latency.threshold_pct:.3g}%"


def by_count(count: MetricChange) -> str:
    if count.advisory_for:
        return f"{changed(count)}, which is advisory: the paired latency of {count.advisory_for} decides"
    if count.threshold_pct is None:
        return f"{changed(count)}, which has no gate; the other gates passed"
    if count.verdict == "improved":
        return f"{changed(count)}, which says nothing of time"
    return f"instructions are within {count.threshold_pct:.3g}%"


def failed_kernels(checks: Sequence[KernelCheck]) -> list[str]:
    """The first in full, since a report lists the others."""
    failed = [check for check in checks if check.outcome == "failed"]
    lost = sum(check.rule == "lost" for check in failed[1:])
    return [*(check.detail for check in failed[:1]), *([f"{plural(lost, 'more operator')} lost one"] if lost else [])]


def unclear(change: MetricChange, detectable_pct: float | None) -> str:
    if change.name != "latency" or detectable_pct is None or change.head > (change.limit or change.head):
        return f"{changed(change)}, but noise could explain that"
    return (
        f"{changed(change)} is neither a sure change nor surely within {change.threshold_pct:.3g}%; "
        f"only a slowdown of {detectable_pct:.1f}% or more would have been detected"
    )


def short_budget(latency: MetricChange, launches: int, least: int, measuring_s: float) -> str:
    needed_s = math.ceil(measuring_s * (least + 2) / (launches + 2))
    return (
        f"{changed(latency)} from too few launches to be sure; the budget allowed {launches} and a verdict needs "
        f"{least}, so raise `--budget` or `measure.budget` to {needed_s}s or more"
    )


def outputs_unchecked(*, paired: bool) -> str:
    why = "the two sides have different inputs" if paired else "a baseline holds none"
    return f"Outputs were not compared: {why}, and the model has no reference outputs."


def outputs_unseen(program: str) -> str:
    return f"Outputs were not checked: ci_prof cannot get this model's from this {program}. Its own runner checks them."


def short_history(latency: MetricChange, missing: int) -> str:
    return (
        f"{changed(latency)}, but how much jobs vary here is not known yet; "
        f"run `ci_prof baseline save` in {plural(missing, 'more job')}"
    )
