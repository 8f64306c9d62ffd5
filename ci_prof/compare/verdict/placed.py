"""The verdict of a case that has a delegate's placement, and no times."""

from ci_prof.compare.explain import findings
from ci_prof.compare.judged import JudgedCase
from ci_prof.compare.verdict import exact, measured, metrics, rightness
from ci_prof.compare.verdict.reasons import Decision, Plain
from ci_prof.compare.verdict.sides import ComparedSides
from ci_prof.records.artifacts import ModelFacts
from ci_prof.records.placement import Untimed


def judge(known: JudgedCase, sides: ComparedSides, untimed: Untimed) -> JudgedCase:
    case = exact.with_files(known, sides.base, sides.head, sides.planned.gates)
    if untimed.ran:
        case = rightness.judged(case, sides)
    case = case.replace(
        partitions=sides.head.model.delegate_calls, leads=findings.of_case(case, sides.base, sides.head)
    )
    absent = measured.absent_base(sides)
    if absent and absent.verdict == "no-baseline":
        absent = Decision("no-baseline", absent.state or "placement-only", Plain("placed-alone"))
    return measured.conclude(case, absent or _against_base(case, sides, untimed), sides)


def refused(case: JudgedCase) -> JudgedCase:
    """For a policy under which placement alone does not pass."""
    if case.untimed is None or case.verdict == "regressed":
        return case
    verdict = "inconclusive" if case.verdict in ("unchanged", "improved") else case.verdict
    return case.replace(verdict=verdict).noting(Plain("placement-refused"))


def _against_base(case: JudgedCase, sides: ComparedSides, untimed: Untimed) -> Decision:
    """The decision that holds unless a gate has failed."""
    if sides.planned.pair:
        return Decision("incomparable", "placement-only", Plain("placed"))
    if sides.result.base and "base" not in untimed.sides:
        # Or a change could escape the gates on time and outputs by taking the backend away.
        return Decision("regressed", None, Plain("no-longer-timed"))
    if sides.base and sides.base.has_figures:
        return Decision("incomparable", "other-environment", Plain("no-longer-timed"))
    if case.has_worse_placement:
        return Decision("unchanged", "placement-only", Plain("placed-worse"))
    if sides.base and _starts_to_delegate(sides.base.model, sides.head.model):
        return Decision("improved", "placement-only", Plain("placed-better"))
    if (partitions := case.metric("partitions")) is None or partitions.base is None:
        return Decision("incomparable", "placement-only", Plain("placed-alone"))
    if any(each.verdict == "improved" and each.name in metrics.OF_PLACEMENT for each in case.metrics):
        return Decision("improved", "placement-only", Plain("placed-better"))
    return Decision("unchanged", "placement-only", Plain("placed-as-in-base"))


def _starts_to_delegate(base: ModelFacts, head: ModelFacts) -> bool:
    """Whether a delegate that took none of the base takes a part of head."""
    return bool(base.placement and not base.placement.partitions and head.placement and head.placement.partitions)
