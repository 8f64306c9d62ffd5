"""The verdict and exit code of a whole run."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from ci_prof.compare.explain import level_tables, scaling, twins
from ci_prof.compare.judged import JudgedCase
from ci_prof.compare.verdict import case, placed
from ci_prof.errors import ExitCode
from ci_prof.records.cases import Verdict
from ci_prof.records.comparison import CaseComparison, Comparison
from ci_prof.records.plan import Plan, PlannedCase, Policy
from ci_prof.records.results import CaseResult
from ci_prof.targets import kind_of

GRAVEST_FIRST: tuple[Verdict, ...] = (
    "regressed", "failed", "incomparable", "inconclusive", "no-baseline", "improved", "unchanged", "skipped",
)  # fmt: skip
# A definite regression comes first: a script that retries what could not be measured must not hide it.
_CODES_IN_ORDER = (ExitCode.GATE_FAILED, ExitCode.BAD_INPUT, ExitCode.NOT_MEASURED)
_MOST_TO_REPRODUCE = 5

C = TypeVar("C", JudgedCase, CaseComparison)


def judge(plan: Plan, results: Mapping[str, CaseResult | None]) -> tuple[Comparison, tuple[JudgedCase, ...]]:
    """The run without its cases, and those, gravest first. report/telling.py puts the two together."""
    judged: dict[str, JudgedCase] = {}
    for planned in sorted(plan.cases, key=lambda planned: kind_of(planned.target).emulated):
        judged[planned.case.id] = case.judge(planned, results.get(planned.case.id), _decider(planned, judged))
    # A target may lack some levels. A run that could measure nothing at all has not passed.
    nothing_ran = all(_was_left_out(each, judged[each.case.id]) for each in plan.cases)
    explained = [twins.with_exact_causes(each, judged) for each in plan.cases]
    if "placement-only" in plan.policy.fail_on:
        explained = list(map(placed.refused, explained))
    coded = [each.replace(exit_code=_exit_code(each, plan.policy, nothing_ran)) for each in explained]
    cases = gravest_first(scaling.with_leads(coded))
    exit_code = first_code({each.exit_code for each in cases})
    whole = Comparison(
        verdict=cases[0].verdict,
        exit_code=ExitCode.PASSED if plan.policy.report_only else exit_code,
        report_only=plan.policy.report_only,
        base=plan.base,
        head=plan.head,
        levels=level_tables.tables(plan.cases, results),
        reproduce=_reproduce(plan, cases),
        notes=plan.notes,
    )
    return whole, cases


def gravest_first(cases: Sequence[C]) -> tuple[C, ...]:
    return tuple(sorted(cases, key=_gravity))


def first_code(codes: set[int]) -> int:
    return next((code for code in _CODES_IN_ORDER if code in codes), ExitCode.PASSED)


def _decider(planned: PlannedCase, judged: Mapping[str, JudgedCase]) -> str | None:
    """The timed twin of an emulated case that has a paired verdict at its level, or that another shard will judge."""
    for name in planned.twins if kind_of(planned.target).emulated else ():
        if (twin := judged.get(name)) is None or twin.state == "pending":
            return name
        # Time at another level, or on x86, says nothing of the kernels that were counted.
        same_level = (twin.case.isa or (twin.environment and twin.environment.isa)) == (planned.case.isa or "sme2")
        latency = twin.metric("latency")
        if same_level and latency and latency.evidence == "paired" and latency.verdict not in (None, "inconclusive"):
            return name
    return None


def _was_left_out(planned: PlannedCase, comparison: JudgedCase) -> bool:
    """A model over a `max-model` was never going to run, and the gates on its files are its whole check."""
    size, limit = comparison.metric("size"), planned.target.max_model_bytes
    if comparison.state == "too-large" and size and limit is not None and size.head > limit:
        return False
    return comparison.verdict == "skipped" and comparison.state not in ("pending", "withheld")


def _exit_code(comparison: JudgedCase, policy: Policy, nothing_ran: bool) -> int:
    if comparison.state == "accepted" and comparison.undecided:
        return ExitCode.NOT_MEASURED
    if comparison.state in ("accepted", "optional", "pending", "registered"):
        return ExitCode.PASSED
    if nothing_ran and comparison.state not in ("removed", "no-credentials"):
        return ExitCode.NOT_MEASURED
    if comparison.verdict == "failed" and comparison.failure:
        return comparison.failure.exit_code
    if comparison.verdict == "regressed":
        # That one side of a pair is the slower is an answer, and no fault.
        is_fault = not comparison.against or any(check.outcome == "wrong" for check in comparison.outputs)
        is_fault |= any(each.name == "accuracy" and each.verdict == "regressed" for each in comparison.metrics)
        return ExitCode.GATE_FAILED if is_fault else ExitCode.PASSED
    if comparison.untimed and "placement-only" in policy.fail_on:
        return ExitCode.GATE_FAILED
    if comparison.state == "other-inputs" and comparison.state in policy.fail_on:
        return ExitCode.NOT_MEASURED
    if comparison.verdict in policy.fail_on or comparison.state in policy.fail_on:
        return comparison.failure.exit_code if comparison.failure else ExitCode.GATE_FAILED
    return ExitCode.NOT_MEASURED if comparison.undecided else ExitCode.PASSED


def _gravity(comparison: JudgedCase | CaseComparison) -> tuple[bool, int, bool, float, str]:
    size = abs(comparison.change_pct or 0)
    # A failed kernel explains the same model's rise in instructions at other levels, so it leads.
    kernels_hold = all(check.outcome != "failed" for check in comparison.kernel_checks)
    return not comparison.exit_code, GRAVEST_FIRST.index(comparison.verdict), kernels_hold, -size, comparison.id


def _reproduce(plan: Plan, cases: Sequence[JudgedCase]) -> tuple[str, ...]:
    failing = [each.id for each in cases if each.exit_code]
    only = failing if 0 < len(failing) <= _MOST_TO_REPRODUCE and len(failing) < len(cases) else plan.only
    return (*plan.reproduce, *(word for pattern in only for word in ("--only", pattern)))
