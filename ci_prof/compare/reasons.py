"""The phrases that say why a case got its verdict."""

from ci_prof.records.cases import METRICS
from ci_prof.records.comparison import MetricChange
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


def unclear(change: MetricChange, detectable_pct: float | None) -> str:
    if change.name != "latency" or detectable_pct is None or change.head > (change.limit or change.head):
        return f"{changed(change)}, but noise could explain that"
    return (
        f"{changed(change)} is neither a sure change nor surely within {change.threshold_pct:.3g}%; "
        f"a slowdown of {detectable_pct:.1f}% would have been detected"
    )


def short_budget(launches: int, least: int) -> str:
    return f"the budget allowed {plural(launches, 'launch', 'launches')}, and a verdict needs {least}; raise it"


def short_history(latency: MetricChange, missing: int) -> str:
    return (
        f"{changed(latency)}, but how much jobs vary here is not known yet; "
        f"run `ci_prof baseline save` in {plural(missing, 'more job')}"
    )
