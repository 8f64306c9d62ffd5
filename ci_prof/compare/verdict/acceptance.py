"""A regression that its change says is intended."""

from ci_prof.compare.judged import JudgedCase, KernelVerdict, OutputVerdict
from ci_prof.compare.verdict import metrics
from ci_prof.compare.verdict.reasons import Accepted
from ci_prof.records.cases import Acceptance
from ci_prof.records.comparison import CaseComparison, KernelCheck, MetricChange, OutputCheck


def apply(case: JudgedCase, accepted: Acceptance | None) -> JudgedCase:
    """The verdict stays as it is. What would fail every later change too cannot be accepted."""
    if accepted and case.state == "trade-off" and case.cost:
        if max(case.cost.changes_pct.values()) > accepted.up_to_pct:
            return case.noting(Accepted(accepted, case.metric("estimated_cost")))
    elif accepted is None or case.verdict != "regressed":
        return case
    beyond: list[MetricChange | OutputVerdict | KernelVerdict] = [
        *(each for each in case.metrics if each.verdict == "regressed" and _exceeds(each, accepted)),
        *filter(_stays_wrong, case.outputs),
        *filter(_stays_failed, case.kernel_checks),
    ]
    if beyond:
        return case.noting(Accepted(accepted, beyond[0]))
    return case.replace(state="accepted", notes=(Accepted(accepted), *case.notes))


def could_cover(case: CaseComparison) -> bool:
    """Whether some entry under `accepted` would let the case pass."""
    is_over_limit = any(each.over_limit for each in case.metrics)
    lasts = any(map(_stays_wrong, case.outputs)) or any(map(_stays_failed, case.kernel_checks))
    return case.verdict == "regressed" and not (is_over_limit or lasts)


def _stays_wrong(check: OutputVerdict | OutputCheck) -> bool:
    return check.outcome == "wrong" and check.against != "base"


def _stays_failed(check: KernelVerdict | KernelCheck) -> bool:
    return check.outcome == "failed" and check.rule != "lost"


def _exceeds(change: MetricChange, accepted: Acceptance) -> bool:
    if change.name == "accuracy":
        return change.over_limit or -(change.change_pct or 0) > accepted.accuracy_points
    # From one operator outside the delegate to two is no rise of 100% in anything that a user meets.
    rise_pct = 0 if change.name in metrics.OF_PLACEMENT else change.change_pct or 0
    return change.over_limit or rise_pct > accepted.up_to_pct
