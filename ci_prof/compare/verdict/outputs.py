"""The gates on outputs: faster but wrong is no improvement."""

from collections.abc import Callable
from typing import Literal

from ci_prof.compare.judged import Circumstance, OutputVerdict
from ci_prof.records.cases import Gates
from ci_prof.records.results import Agreement, OutputDeviation, SideResult
from ci_prof.records.samples import Scores

# Where the base is already beyond the tolerance, head is blamed only for an error this many times the base's.
WORSE = 1.25
# Zeros are 100% from any reference, so one that is this far from an output can vouch for nothing.
USELESS_PCT = 50
# How many times its rounding on one input a model's rounding may be on its worst sample.
SAMPLES_VARY = 10

# Why this change is not to blame for an output's deviation. None if it is.
_Excuse = Callable[[OutputDeviation], Circumstance | None]


def judge(
    base: SideResult | None,
    head: SideResult,
    between: Agreement | None,
    gates: Gates,
    *,
    paired: bool,
    vouched: Scores | None = None,
) -> list[OutputVerdict]:
    """`vouched` are head's scores, where there are enough to judge their output in the place of the tolerance."""
    tolerance = gates.output_tolerance_pct
    if tolerance is None:
        return []
    checks = [_non_finite(base, head)] if head.non_finite_outputs else []
    if checks and checks[0].outcome == "wrong":
        return checks

    def of_reference(deviation: OutputDeviation) -> Circumstance | None:
        return _as_in_base(deviation, base, tolerance) or _by_samples(deviation, vouched)

    def of_base(deviation: OutputDeviation) -> Circumstance | None:
        if gates.base_outputs != "auto":
            return "allowed" if gates.base_outputs == "off" else None
        return _by_reference(deviation, base, head, tolerance) or _by_samples(deviation, vouched)

    if head.reference_agreement:
        checks.append(_check("reference", head.reference_agreement, tolerance, of_reference))
    if base and between:
        check = _check("base", between, tolerance, of_base)
        if not between.each and gates.base_outputs == "always":
            check = check.replace(outcome="wrong")
        is_new_model = base.model.digest != head.model.digest and gates.base_outputs == "auto"
        checks.append(
            check.replace(circumstance="may-be-meant") if check.outcome == "wrong" and is_new_model else check
        )
    elif paired and gates.base_outputs == "always":
        checks.append(OutputVerdict(against="base", outcome="wrong"))
    return checks


def _non_finite(base: SideResult | None, head: SideResult) -> OutputVerdict:
    check = OutputVerdict(against="finite", outcome="wrong", non_finite=head.non_finite_outputs)
    is_generated = head.model.inputs_origin == "generated"
    if base.non_finite_outputs >= head.non_finite_outputs if base else is_generated:
        return check.replace(outcome="differs", circumstance="generated-inputs" if is_generated else "as-in-base")
    return check


def _check(
    against: Literal["reference", "base"], agreement: Agreement, tolerance: float, excuse: _Excuse
) -> OutputVerdict:
    """Of the worst output that has no excuse, or else of the worst."""
    check = OutputVerdict(against=against, outcome="agrees", agreement=agreement, tolerance_pct=tolerance)
    if not agreement.each:
        return check.replace(outcome="differs")
    if not (beyond := [each for each in agreement.each if not each.is_within(tolerance)]):
        return check
    worst = next((each for each in beyond if excuse(each) is None), beyond[0])
    check = check.replace(deviation=worst, circumstance=excuse(worst))
    return check.replace(outcome="differs" if check.circumstance else "wrong")


def _from_reference(side: SideResult | None, like: OutputDeviation) -> OutputDeviation | None:
    """How far the same output is from that side's reference, if that covers it. Format version 1 names no output."""
    own = side.reference_agreement.each if side and side.reference_agreement else ()
    same = (each for each in own if not (each.name and like.name) or (each.name, each.later) == (like.name, like.later))
    return next(same, None)


def _as_in_base(deviation: OutputDeviation, base: SideResult | None, tolerance: float) -> Circumstance | None:
    before = _from_reference(base, deviation)
    if before is None or before.is_within(tolerance):
        return None
    return "as-in-base" if before.mismatch or deviation.is_within(WORSE * (before.error_pct or 0)) else None


def _by_reference(
    deviation: OutputDeviation, base: SideResult | None, head: SideResult, tolerance: float
) -> Circumstance | None:
    """The reference is the better witness: of two sides that differ, it may be the base that is wrong."""
    if not (base and head.reference_agreement):
        return None
    has_changed = base.model.reference_digest != head.model.reference_digest
    own = _from_reference(head, deviation)
    if not has_changed and _is_unexplained(deviation, _from_reference(base, deviation), own):
        return None
    witnesses = [own] if own else head.reference_agreement.each if has_changed else ()
    if witnesses and all(each.is_within(max(tolerance, USELESS_PCT)) for each in witnesses):
        return "reference-changed" if has_changed else "reference-decides"
    return None


def _is_unexplained(between: OutputDeviation, base: OutputDeviation | None, head: OutputDeviation | None) -> bool:
    """The reference is of one input. Sides that are both near it, and far apart, differ on a sample that it lacks."""
    if not (base and head) or base.error_pct is None or head.error_pct is None:
        return False
    explained = base.error_pct + head.error_pct
    return not between.is_within(min(SAMPLES_VARY * explained, USELESS_PCT + 2 * explained))


def _by_samples(deviation: OutputDeviation, vouched: Scores | None) -> Circumstance | None:
    """Only labelled classes or the user's own score can vouch for an output that is far off. A cosine sees no scale."""
    if vouched is None or deviation.mismatch or vouched.output not in (None, deviation.name):
        return None
    is_independent = vouched.truth == "labels" and vouched.metric != "cosine"
    return "samples-decide" if is_independent or deviation.is_within(USELESS_PCT) else None
