"""The gates that a user set, and for which a run has no figure. They would pass without a word."""

from collections.abc import Sequence

from ci_prof.compare.judged import JudgedCase
from ci_prof.records.metrics import DEFAULT_GATES, MetricName
from ci_prof.records.plan import PlannedCase

# Only some suites measure it, and a config with its gate and no such suite is refused.
_OF_SOME_SUITES = "settled_latency"


def of_run(planned: Sequence[PlannedCase], judged: Sequence[JudgedCase]) -> list[MetricName]:
    """A gate often spans several kinds of case. It is idle only if all of them were measured without its figure."""
    by_id, idle = {case.id: case for case in judged}, []
    for name in DEFAULT_GATES:
        gated = [by_id[each.case.id] for each in planned if _is_set(name, each) and name != _OF_SOME_SUITES]
        if gated and all(case.outcome == "measured" and case.metrics and not case.metric(name) for case in gated):
            idle.append(name)
    return idle


def _is_set(name: MetricName, planned: PlannedCase) -> bool:
    """Whether it has a limit, or a change where the default has none."""
    if (gate := planned.gates.metrics.get(name)) is None:
        return False
    return gate.limit is not None or (gate.change_pct is not None and DEFAULT_GATES[name].change_pct is None)
