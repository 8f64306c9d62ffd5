"""Adds to a case's verdict what explains it: its operators, causes, findings, launches and temperatures."""

from ci_prof.compare.explain import causes, findings
from ci_prof.compare.explain.operators import Diff, sites_of
from ci_prof.compare.judged import JudgedCase
from ci_prof.compare.verdict import metrics
from ci_prof.costs import profiles
from ci_prof.records.cases import SideName
from ci_prof.records.comparison import MemoryUse, MetricChange, Reading
from ci_prof.records.metrics import METRICS
from ci_prof.records.plan import PlannedCase
from ci_prof.records.results import CaseResult, SideResult


def explained(
    case: JudgedCase, planned: PlannedCase, result: CaseResult, base: SideResult | None, alike: SideResult | None
) -> JudgedCase:
    """`base` is a stored one where the result has none. `alike` is the base that did the same work in the same way."""
    head, main = result.sides["head"], case.metric(case.measure)
    # Traces from different jobs differ by more than most operators take, so only paired ones are set side by side.
    comparable = alike if main and main.base is not None and (result.base or case.measure == "instructions") else None
    old, new = sites_of(comparable), sites_of(head)
    if new:
        diff = Diff.of(old, new)
        if main and not diff.counted:
            diff = diff.within(main.base if old and main.base else main.head, of_base=bool(old))
        case = case.replace(operators=diff.rows())
        if old and (deciding := case.deciding) and _has_moved(deciding):
            if deciding.name == "estimated_cost":
                diff = diff.by_cost(profiles.for_level(planned.target.profiles, str(case.isa)))
                deciding = deciding.replace(head=float(diff.head.sum()))
            found, why_none = causes.attribute(diff, deciding)
            case = case.replace(causes=found, remainder=1 - sum(each.share for each in found), no_cause=why_none)
    case = case.replace(partitions=head.model.delegate_calls)
    sides: dict[SideName, SideResult | None] = {"base": result.base, "head": head}
    readings = [
        Reading(at_s=each.at_s, hottest_c=degrees, discarded=each.discarded)
        for each in result.conditions
        if each.at_s is not None and (degrees := each.after.hottest_c) is not None
    ]
    return case.replace(
        memory={name: use for name, own in sides.items() if own and (use := _memory(own))},
        leads=findings.of_case(case, base, head),
        launches_ns={
            name: tuple(metrics.per_launch("latency", own.launches))
            for name, own in sides.items()
            if own and own.launches
        },
        temperatures=tuple(readings),
    )


def _memory(side: SideResult) -> MemoryUse | None:
    """A peak below the sum shows that some weights were never resident, and then leaves no rest to speak of."""
    if (weights := side.model.weights) is None:
        return None
    known = weights.in_place_bytes + weights.packed_bytes + side.model.planned_memory_bytes
    has_peak = side.launches and "peak_memory" in metrics.measured(side.launches)
    peak = metrics.typical("peak_memory", side.launches) if has_peak else 0
    return MemoryUse(
        weights_bytes=weights.in_place_bytes,
        packed_weights_bytes=weights.packed_bytes,
        plan_bytes=side.model.planned_memory_bytes,
        rest_bytes=round(peak - known) if peak > known else None,
    )


def _has_moved(change: MetricChange) -> bool:
    """A trade-off has moved both ways, so its operators are no parts of one change."""
    if not METRICS[change.name].exact:
        return metrics.has_moved(change)
    low, high = change.interval_pct or (change.head - (change.base or 0),) * 2
    return low * high > 0 and bool(change.advisory_for or change.verdict in ("regressed", "improved"))
