"""The verdict of one case, from its outcome."""

from ci_prof.compare.explain import conditions, findings
from ci_prof.compare.judged import JudgedCase, Statement
from ci_prof.compare.verdict import acceptance, exact, kernel_gates, measured, metrics, placed, settled
from ci_prof.compare.verdict.reasons import (
    OfFailure,
    OfMetric,
    OfSkip,
    Outranked,
    Plain,
    Replaced,
)
from ci_prof.compare.verdict.sides import ComparedSides
from ci_prof.records.outcomes import Failed, Identical, Measured, Placed, Skipped, outcome_of
from ci_prof.records.plan import PlannedCase
from ci_prof.records.results import CaseResult, SideResult
from ci_prof.targets import kind_of


def judge(planned: PlannedCase, result: CaseResult | None, decided_by: str | None = None) -> JudgedCase:
    """`decided_by` is the case whose paired latency decides in the place of this one's instruction count."""
    result = result or CaseResult(case=planned.case)
    known = JudgedCase(
        id=planned.case.id,
        case=planned.case,
        verdict="failed",
        measure="instructions" if kind_of(planned.target).emulated else "latency",
        reference=planned.reference,
        against=planned.case_of("base").id if planned.pair else None,
        inputs={name: side.model.inputs for name, side in result.sides.items() if side.model.inputs},
        warnings=result.warnings,
        notes=(*_replacement(planned), *result.notes),
    )
    if "head" not in planned.sides:
        return known.replace(outcome="skipped", verdict="skipped", state="removed", reason=Plain("removed"))
    match outcome_of(planned, result):
        case Measured(head=head) if planned.measuring.logs_kernels:
            # A log has no time, and does not show that a kernel ran, so there is nothing to compare.
            logged = known.replace(
                outcome="measured", verdict="no-baseline", state="registered", reason=Plain("registered")
            )
            logged = logged.replace(registered=head.registered, environment=result.environment, head_runner=head.runner)
            return _unless_files_fail(logged, planned, result.base, head)
        case Measured(base=base, head=head):
            known = _with_run(known.replace(outcome="measured"), result, base or planned.stored_base, head)
            return measured.judge(
                known.replace(failure=result.base_failure or planned.history_failure), planned, result, decided_by
            )
        case Identical(head=head):
            return _identical(_with_run(known.replace(outcome="identical"), result, head, head), planned, head)
        case Placed(head=head, untimed=untimed):
            known = known.replace(outcome="placed", untimed=untimed, environment=result.environment)
            known = known.replace(head_runner=head.runner, failure=result.base_failure or planned.history_failure)
            return placed.judge(known, ComparedSides(planned, result, head), untimed)
        case Skipped(base=base, head=head, skip=skip):
            skipped = known.replace(outcome="skipped", verdict="skipped", state=skip.state, reason=OfSkip(skip))
            return _unless_files_fail(skipped, planned, base, head)
        case Failed(base=base, head=head, failure=failure) if failure.blames_device and not planned.target.required:
            reason = OfFailure("optional-target", failure)
            optional = known.replace(outcome="failed", verdict="skipped", state="optional", reason=reason)
            return _unless_files_fail(optional, planned, base, head)
        case Failed(base=base, head=head, failure=failure):
            failed = known.replace(outcome="failed", reason=OfFailure("head", failure), failure=failure)
            # That a model does not run is graver than its size. A device's fault is tried again, and hides no gate.
            return _unless_files_fail(failed, planned, base, head) if failure.blames_device else failed


def _replacement(planned: PlannedCase) -> list[Statement]:
    former = planned.case_of("base")
    return [] if planned.pair or former.id == planned.case.id else [Replaced(former)]


def _with_run(known: JudgedCase, result: CaseResult, base: SideResult | None, head: SideResult) -> JudgedCase:
    return known.replace(
        pairing=result.pairing,
        launches=len(head.launches),
        measuring_s=result.measuring_s,
        environment=result.environment,
        cpus=result.cpus,
        sustained={name: own.sustained for name, own in result.sides.items() if own.sustained},
        conditions=conditions.worst(result),
        base_runner=base.runner if base else None,
        head_runner=head.runner,
        isa=head.observation.isa if head.observation else None,
        kernels=kernel_gates.uses(head.observation) if head.observation else None,
    )


def _identical(known: JudgedCase, planned: PlannedCase, head: SideResult) -> JudgedCase:
    """Nothing has changed, but an expected kernel and a limit on an exact metric or a sustained run still hold."""
    checks = kernel_gates.judge(None, head.observation, planned.gates, planned.case.isa)
    judged = exact.with_files(known, head, head, planned.gates)
    counts = exact.of_count(head.instructions, head, planned.gates)
    sustained = [settled.judge((), head.sustained, planned.gates)] if head.sustained else []
    judged = judged.replace(metrics=(*judged.metrics, *counts, *sustained), kernel_checks=tuple(checks))
    if judged.fails_a_gate:
        return judged.replace(verdict="regressed", state="identical", reason=Plain("failed-gates-as-in-base"))
    if doubt := next(filter(metrics.is_suspect, sustained), None):
        return judged.replace(verdict="inconclusive", undecided=True, reason=OfMetric("unclear", doubt))
    if kernel_gates.stays_unproven(judged, planned):
        return judged.replace(verdict="inconclusive", state="unproven", reason=Plain("unproven"))
    reason = Plain("identical" if head.launches else "identical-unmeasured")
    return known.replace(verdict="unchanged", state="identical", reason=reason)


def _unless_files_fail(
    unmeasured: JudgedCase, planned: PlannedCase, base: SideResult | None, head: SideResult | None
) -> JudgedCase:
    """The verdict of a case that has no times or counts, unless a gate on its files fails."""
    if head is None:
        return unmeasured
    base = base or planned.stored_base
    judged = exact.with_files(unmeasured, base, head, planned.gates)
    judged = judged.replace(leads=findings.of_case(judged, base, head))
    if judged.fails_a_gate:
        failing = judged.replace(verdict="regressed", state=None, reason=Plain("failed-gates"))
        failing = failing.noting(Outranked(unmeasured.reason, was_measured=False))
        if acceptance.apply(failing, planned.accepted).state != "accepted":
            return failing
    return judged if unmeasured.verdict == "skipped" else unmeasured
