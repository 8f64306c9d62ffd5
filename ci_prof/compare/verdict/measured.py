"""The verdict of a case that ran: by its times or its count, unless another gate fails or the sides do not compare."""

from ci_prof.compare.explain import explaining
from ci_prof.compare.judged import JudgedCase
from ci_prof.compare.verdict import (
    acceptance,
    against_baselines,
    counted,
    exact,
    inputs,
    kernel_gates,
    metrics,
    paired,
    rates,
    rightness,
    settled,
    statistics,
)
from ci_prof.compare.verdict.reasons import (
    Decision,
    OfFailure,
    OfMetric,
    OtherEnvironment,
    OtherInputs,
    Outranked,
    Overtime,
    Plain,
    ShortBudget,
    ShortHistory,
)
from ci_prof.compare.verdict.sides import ComparedSides
from ci_prof.records.comparison import MetricChange
from ci_prof.records.plan import PlannedCase
from ci_prof.records.results import CaseResult, SideResult

# Jobs on one kind of phone have differed by a quarter, so no variation between them explains this much.
BEYOND_JOBS_PCT = 100


def judge(known: JudgedCase, planned: PlannedCase, result: CaseResult, decided_by: str | None) -> JudgedCase:
    assert result.head
    sides = ComparedSides(planned, result, result.head)
    case = _with_exact(known, sides)
    case, decision = _with_times(case, sides) if sides.head.launches else counted.judge(case, sides, decided_by)
    case = explaining.explained(case, planned, result, sides.base, None if sides.other_inputs else sides.run_base)
    return rates.with_rate(conclude(case, _no_base(sides) or decision, sides), planned.case_of("base").tokens)


def _with_exact(known: JudgedCase, sides: ComparedSides) -> JudgedCase:
    base, head, gates = sides.base, sides.head, sides.planned.gates
    # Another size of input takes other kernels.
    observed = base.observation if base and not (sides.other_runtime or sides.other_inputs) else None
    kernel_checks = tuple(kernel_gates.judge(observed, head.observation, gates, known.case.isa))
    return rightness.judged(exact.with_files(known, base, head, gates).replace(kernel_checks=kernel_checks), sides)


def _with_times(case: JudgedCase, sides: ComparedSides) -> tuple[JudgedCase, Decision]:
    """Returns the decision that holds unless a gate has failed."""
    base, head, design = sides.result.base, sides.head, sides.planned.design
    if base:
        noisy = paired.judge(base.launches, head.launches, sides.gates, design, sides.result.look)
        noisy += [settled.judge(base.sustained, head.sustained, sides.gates)] if head.sustained else []
    else:
        noisy = against_baselines.judge(sides.history, head, sides.gates, design)
    latency = noisy[0]
    case = case.replace(
        metrics=(latency, *_tail_of_format_1(base, head), *noisy[1:], *case.metrics),
        change_pct=latency.change_pct,
        interval_pct=latency.interval_pct,
        detectable_pct=latency.detectable_pct,
        confidence_pct=latency.confidence_pct,
    )
    if not (sides.identical or sides.other_inputs or sides.planned.pair):
        # Every timing rises with the latency, and that is no news.
        expected_pct = 2 * (latency.change_pct or 0)
        ungated = (each for each in noisy if each.threshold_pct is None and (each.change_pct or 0) > expected_pct)
        case = case.noting(
            *(OfMetric("ungated-rise", each) for each in ungated if metrics.is_large_rise(each, surely=True))
        )
    if sides.planned.measuring.sustained_s and not head.sustained:
        case = case.noting(Plain("not-sustained"))
    case = case.replace(undecided=any(_must_be_decided(each, sides) for each in noisy))
    return case, _too_little_data(sides, latency) or _by_latency(case, latency)


def _tail_of_format_1(base: SideResult | None, head: SideResult) -> list[MetricChange]:
    """Those results have one figure a side and none for each launch, so it has no interval."""
    if head.tail_latency_ns is None or "tail_latency" in metrics.measured(head.launches):
        return []
    tail = MetricChange(name="tail_latency", evidence=None, base=None, head=head.tail_latency_ns)
    if base and (before := base.tail_latency_ns):
        return [tail.replace(evidence="paired", base=before, change_pct=100 * (tail.head / before - 1))]
    return [tail]


def _must_be_decided(change: MetricChange, sides: ComparedSides) -> bool:
    """Whether an estimate fails a gate or a limit, and is neither sure nor within what stored jobs may differ by."""
    if sides.planned.pair or not metrics.is_suspect(change):
        return False
    if change.limit is not None and change.head > change.limit:
        return True
    accepted = sides.planned.accepted
    if accepted and (change.change_pct or 0) <= accepted.up_to_pct:
        return False
    return change.evidence == "paired" or (change.name == "latency" and (change.change_pct or 0) >= BEYOND_JOBS_PCT)


def conclude(case: JudgedCase, otherwise: Decision, sides: ComparedSides) -> JudgedCase:
    """A failed gate comes before an undecided one, and that before the decision that holds `otherwise`."""
    if kernel_gates.stays_unproven(case, sides.planned):
        if otherwise.verdict in ("unchanged", "improved"):
            otherwise = Decision("inconclusive", "unproven", Plain("unproven"))
        else:
            case = case.noting(Outranked(Plain("unproven")))
    doubt_in_accuracy, blocks = rightness.doubt(sides)
    decision = otherwise
    if case.fails_a_gate:
        decision = Decision("regressed", None, Plain("failed-gates"))
        is_news = otherwise.verdict == "no-baseline" or otherwise.state not in (None, "identical")
        if is_news and otherwise.state != "placement-only":
            case = case.noting(Outranked(otherwise.reason))
    elif case.undecided:
        doubt = next(filter(metrics.is_suspect, case.metrics))
        if otherwise.verdict != "inconclusive":
            decision = Decision("inconclusive", otherwise.state, OfMetric("unclear", doubt))
            case = case.noting(Outranked(otherwise.reason))
        case = case.noting(OfMetric("undecided", doubt))
    if sides.result.overtime_s and (case.fails_a_gate or case.undecided):
        case = case.noting(Overtime(sides.result.overtime_s))
    if doubt_in_accuracy and (case.fails_a_gate or case.undecided):
        case = case.noting(Outranked(doubt_in_accuracy))
    elif doubt_in_accuracy:
        decision, case = Decision("inconclusive", None, doubt_in_accuracy), case.noting(Outranked(otherwise.reason))
    case = case.replace(undecided=case.undecided or blocks)
    case = case.noting(*rightness.unchecked(case, sides)).replace(**decision._asdict())
    return acceptance.apply(case, sides.planned.accepted)


def absent_base(sides: ComparedSides) -> Decision | None:
    planned, result = sides.planned, sides.result
    if result.base_failure:
        return Decision("incomparable", "base-failed", OfFailure("base", result.base_failure))
    if result.base:
        return None
    if planned.history_failure:
        return Decision("incomparable", "base-failed", OfFailure("baseline", planned.history_failure))
    if planned.added:
        return Decision("no-baseline", "added", Plain("added"))
    return None if planned.history else Decision("no-baseline", None, Plain("no-baseline"))


def _no_base(sides: ComparedSides) -> Decision | None:
    """Why the base, measured or stored, cannot say whether head has changed."""
    planned, result = sides.planned, sides.result
    if absent := absent_base(sides):
        return absent
    if unequal := sides.other_inputs:
        is_new_model = sides.base is not None and sides.base.model.digest != sides.head.model.digest
        must_mend = unequal[1].guessed or (is_new_model and inputs.has_shrunk(*unequal))
        return Decision("incomparable", "other-inputs" if must_mend else None, OtherInputs(*unequal))
    if sides.other_runtime:
        return Decision("incomparable", "other-environment", Plain("other-runtime"))
    if result.base:
        return None
    if sides.history is None:
        what = against_baselines.what_differs(planned, sides.head, result.environment)
        return Decision("incomparable", "other-environment", OtherEnvironment(what, planned.history[-1]))
    if sides.identical:
        return Decision("unchanged", "identical", Plain("identical-to-baseline"))
    return None


def _too_little_data(sides: ComparedSides, latency: MetricChange) -> Decision | None:
    if sides.history and sides.history.jobs_missing:
        return Decision("inconclusive", "short-history", ShortHistory(latency, sides.history.jobs_missing))
    if sides.result.base and not latency.interval_pct:
        least = statistics.least_samples(sides.planned.design.alpha("latency", sides.result.look))
        return Decision("inconclusive", "short-budget", ShortBudget(latency, least))
    return None


def _by_latency(case: JudgedCase, latency: MetricChange) -> Decision:
    suspects = filter(metrics.is_suspect, case.metrics)
    if doubtful := latency if latency.verdict == "inconclusive" else next(suspects, None):
        return Decision("inconclusive", None, OfMetric("unclear", doubtful))
    if latency.verdict == "improved":
        return Decision("improved", None, OfMetric("changed", latency))
    return Decision("unchanged", None, OfMetric("within", latency))
