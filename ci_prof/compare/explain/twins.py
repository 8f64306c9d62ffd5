"""Checks the causes that traces gave against the instruction counts of the same model under emulation."""

from collections.abc import Mapping

from ci_prof.compare.judged import JudgedCase
from ci_prof.records.comparison import Cause
from ci_prof.records.plan import PlannedCase
from ci_prof.targets import kind_of

# An operator whose count moved by less than this part did the same work.
SAME_WORK = 0.01


def with_exact_causes(planned: PlannedCase, judged: Mapping[str, JudgedCase]) -> JudgedCase:
    """A twin speaks only if its count moved the way that the time did. Time can change without instructions."""
    case = judged[planned.case.id]
    if kind_of(planned.target).emulated or case.remainder is None:
        return case
    twins = (judged[name] for name in planned.twins if name in judged)
    twin = next((each for each in twins if _speaks_for(each, case)), None)
    if twin is None:
        return case
    if kept := tuple(cause for cause in case.causes if not _did_the_same_work(cause, twin)):
        return case.replace(causes=kept, remainder=1 - sum(cause.share for cause in kept))
    return case.replace(causes=twin.causes, remainder=twin.remainder, no_cause=None, causes_from=twin.id)


def _speaks_for(twin: JudgedCase, case: JudgedCase) -> bool:
    moved = twin.deciding.change_pct if twin.deciding else None
    return bool(twin.causes) and (moved or 0) * (case.change_pct or 0) > 0


def _did_the_same_work(cause: Cause, twin: JudgedCase) -> bool:
    """Another processor names its operators otherwise, so they are found by their place in the model."""
    if cause.base_calls != cause.head_calls or cause.replaced or cause.base_operator or cause.base_inputs:
        return False
    alike = [row for row in twin.operators if row.category == cause.category]
    rows = [row for row in alike if row.source in cause.sources] if cause.sources and cause.sites == 1 else alike
    before, after = sum(row.base or 0 for row in rows), sum(row.head or 0 for row in rows)
    return abs(after - before) < SAME_WORK * before
