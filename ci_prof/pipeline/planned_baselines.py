"""Gives the cases of a plan the stored baselines that they are judged by."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from ci_prof.baselines import lookup
from ci_prof.config import cases as config_cases
from ci_prof.pipeline.projects import Project
from ci_prof.records.plan import Plan
from ci_prof.units import format_age, plural

_MOST_NOTES = 5


def with_baselines(plan: Plan, owner: Project) -> Plan:
    """`owner` is the base where there is one, so that a change cannot bring the baselines that judge it."""
    ids = {
        each.case.id: [alias.id for alias in config_cases.aliases(each.base_case or each.case, owner.config)]
        for each in plan.cases
        if "head" in each.sides and not (each.added or each.pair or each.measuring.logs_kernels)
    }
    found = lookup.find(ids, owner.baselines, owner.data_branch, owner.revision.commit, owner.config.max_distance)

    cases = tuple(
        each.replace(sides=("head",), history=own.history, earlier=own.earlier, history_failure=own.failure)
        if (own := found.get(each.case.id))
        else each
        for each in plan.cases
    )
    notes = _origins(list(found.values()), "the base" if plan.base else "head", plan.created_at)
    if plan.base and (lacking := sum(not (each.history or each.failure) for each in found.values())):
        notes.append(
            f"No baseline for {plural(lacking, 'case')}: neither the base nor the "
            f"{plural(owner.config.max_distance, 'commit')} before it has one."
        )
    return plan.replace(cases=cases, notes=(*plan.notes, *notes))


def _origins(found: Sequence[lookup.Found], anchor: str, now: datetime) -> list[str]:
    def origin(each: lookup.Found) -> str:
        newest = each.history[-1]
        commit, age = (newest.revision.commit or "")[:7], format_age((now - newest.measured_at).total_seconds())
        if each.distance is None:
            return f"committed by hand, {age} old."
        if each.distance == 0:
            return f"of {anchor} itself, {commit}, {age} old."
        before = f"{plural(each.distance, 'commit')} before {anchor}"
        return f"of {commit}, {before} and {age} old. The difference includes the commits in between."

    counts = Counter(origin(each) for each in found if each.history)
    return [f"Baseline of {plural(count, 'case')}: {text}" for text, count in counts.most_common(_MOST_NOTES)]
