"""The verdict of one case."""

from ci_prof.compare import causes, metrics, outputs, paired, reasons, statistics, stored
from ci_prof.errors import ExitCode
from ci_prof.records.base import Failure
from ci_prof.records.cases import Gate, Gates, State, Verdict
from ci_prof.records.comparison import CaseComparison, MetricChange
from ci_prof.records.plan import PlannedCase
from ci_prof.records.results import CaseResult, SideResult, same_work

Decision = tuple[Verdict, State | None, str]

_NO_RESULT = Failure(
    kind="no-result",
    message="This case was planned, and has no measurement. Its job was cancelled, never ran, or left it out; run it.",
    exit_code=ExitCode.NOT_MEASURED,
)


def judge(planned: PlannedCase, result: CaseResult | None) -> CaseComparison:
    blank = CaseComparison(id=planned.case.id, case=planned.case, verdict="failed", reason="")
    if "head" not in planned.sides:
        return blank.replace(verdict="skipped", state="removed", reason="removed by this change")
    if result is None or result.head is None or not (result.head.launches or _is_identical(result)):
        failure = (result.head_failure if result else None) or _NO_RESULT
        return blank.replace(reason=failure.message, failure=failure, notes=result.notes if result else ())

    head = result.head
    base = result.base or (planned.history[-1].result if planned.history else None)
    known = blank.replace(
        failure=result.base_failure or planned.history_failure,
        pairing=result.pairing,
        launches=len(head.launches),
        measuring_s=result.measuring_s,
        environment=result.environment,
        base_runner=base.runner if base else None,
        head_runner=head.runner,
        notes=result.notes,
    )
    if not head.launches:
        return _judge_identical(known, planned.gates, head)
    return _judge_measured(known, planned, result, base, head)


def _is_identical(result: CaseResult) -> bool:
    return result.base is not None and result.head is not None and same_work(result.base, result.head)


def _judge_identical(known: CaseComparison, gates: Gates, head: SideResult) -> CaseComparison:
    """Nothing has changed, but a limit on an exact metric holds whatever the base has."""
    exact = known.replace(metrics=tuple(_exact(head, head, gates)))
    if over_limit := _regression(exact):
        return exact.replace(verdict="regressed", state="identical", reason=f"{over_limit[2]}, as in the base")
    reason = "the model, its inputs and the runner are identical, so nothing was measured"
    return known.replace(verdict="unchanged", state="identical", reason=reason)


def _judge_measured(
    known: CaseComparison, planned: PlannedCase, result: CaseResult, base: SideResult | None, head: SideResult
) -> CaseComparison:
    gates, design = planned.gates, planned.design
    history = stored.comparable(planned.history, head, result.environment) if base and not result.base else None
    # Against a stored job of the very same files, any change in time is the machine's, not the code's.
    identical = bool(base and history and same_work(base, head))
    if result.base:
        noisy = paired.judge(result.base.launches, head.launches, gates, design)
    else:
        noisy = stored.judge(history, head, _limits_only(gates) if identical else gates, design)
    alpha = design.alpha("latency", len(head.launches) if result.base else None)
    latency = noisy[0]
    comparison = known.replace(
        metrics=(latency, *_tail(result.base, head), *noisy[1:], *_exact(base, head, gates)),
        outputs=tuple(outputs.judge(base, head, result.base_agreement, gates, paired=result.base is not None)),
        change_pct=latency.change_pct,
        interval_pct=latency.interval_pct,
        detectable_pct=metrics.detectable_pct(latency),
        confidence_pct=100 * (1 - alpha) if latency.interval_pct else None,
    )
    if base and base.model.delegate_calls:
        comparison = comparison.replace(new_portable_operators=causes.new_portable_operators(base.model, head.model))
    # Traces from different jobs differ by more than most operators take, so only paired ones name a cause.
    if result.base and metrics.has_moved(latency):
        slower = (latency.change_pct or 0) > 0
        comparison = comparison.replace(causes=causes.attribute(result.base.operators, head.operators, slower=slower))
    regression, lack = _regression(comparison), _lack_of_evidence(planned, result, head, history, latency, identical)
    verdict, state, reason = regression or lack or _by_latency(comparison, latency)
    notes = list(comparison.notes)
    if regression and lack and lack[0] != "unchanged":
        notes.append(f"Also, {lack[2].rstrip('.')}.")
    if base and not identical and not comparison.outputs and gates.output_tolerance_pct is not None:
        notes.append(reasons.outputs_unchecked(paired=result.base is not None))
    return comparison.replace(verdict=verdict, state=state, reason=reason, notes=tuple(notes))


def _limits_only(gates: Gates) -> Gates:
    return gates.replace(metrics={name: Gate(limit=gate.limit) for name, gate in gates.metrics.items()})


def _tail(base: SideResult | None, head: SideResult) -> list[MetricChange]:
    if head.tail_latency_ns is None:
        return []
    tail = MetricChange(name="tail_latency", evidence=None, base=None, head=head.tail_latency_ns)
    if base and (before := base.tail_latency_ns):
        return [tail.replace(evidence="paired", base=before, change_pct=100 * (tail.head / before - 1))]
    return [tail]


def _exact(base: SideResult | None, head: SideResult, gates: Gates) -> list[MetricChange]:
    before = metrics.exact_values(base.model) if base else {}
    changes = []
    for name, value in metrics.exact_values(head.model).items():
        gate = gates.metrics.get(name, metrics.NO_GATE)
        if name == "portable_operators" and not (base and base.model.delegate_calls):
            # With no delegate, no operator can fall out of it.
            gate = Gate(limit=gate.limit)
        changes.append(metrics.judge_exact(name, before.get(name), value, gate))
    return changes


def _regression(comparison: CaseComparison) -> Decision | None:
    wrong = [check.detail for check in comparison.outputs if check.outcome == "wrong"]
    worse = [reasons.changed(change) for change in comparison.metrics if change.verdict == "regressed"]
    return ("regressed", None, "; ".join(wrong[:1] + worse)) if wrong or worse else None


def _lack_of_evidence(
    planned: PlannedCase,
    result: CaseResult,
    head: SideResult,
    history: stored.History | None,
    latency: MetricChange,
    identical: bool,
) -> Decision | None:
    if result.base:
        least = statistics.least_samples(planned.design.alpha("latency", len(head.launches)))
        if latency.interval_pct:
            return None
        return (
            "inconclusive",
            "short-budget",
            reasons.short_budget(latency, len(head.launches), least, result.measuring_s),
        )
    if result.base_failure:
        return "incomparable", "base-failed", f"head works, but the base does not. {result.base_failure.message}"
    if planned.history_failure:
        return "incomparable", "base-failed", f"a stored baseline cannot be read. {planned.history_failure.message}"
    if planned.added:
        return "no-baseline", "added", "added by this change, so there is nothing to compare it with"
    if not planned.history:
        return "no-baseline", None, "there is no base and no stored baseline; store one with `ci_prof baseline save`"
    if history is None:
        other = stored.what_differs(planned.history[-1], head, result.environment)
        return "incomparable", "other-environment", f"the baseline is from {other}, so only exact metrics were compared"
    if identical:
        return "unchanged", "identical", "the model, its inputs and the runner are identical to the baseline's"
    if history.jobs_missing:
        return "inconclusive", "short-history", reasons.short_history(latency, history.jobs_missing)
    return None


def _by_latency(comparison: CaseComparison, latency: MetricChange) -> Decision:
    suspects = filter(metrics.is_suspect, comparison.metrics)
    if doubtful := latency if latency.verdict == "inconclusive" else next(suspects, None):
        return "inconclusive", None, reasons.unclear(doubtful, comparison.detectable_pct)
    if latency.verdict == "improved":
        return "improved", None, reasons.changed(latency)
    return "unchanged", None, reasons.unchanged(latency)
