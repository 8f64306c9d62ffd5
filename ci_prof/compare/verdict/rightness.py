"""Whether head is still right: the gates on outputs and on accuracy together."""

from typing import Literal

from ci_prof.compare.judged import JudgedCase, Statement
from ci_prof.compare.verdict import (
    accuracy,
    outputs,
)
from ci_prof.compare.verdict.reasons import (
    OfMetric,
    Plain,
)
from ci_prof.compare.verdict.sides import ComparedSides
from ci_prof.records.results import SideResult, same_work


def judged(case: JudgedCase, sides: ComparedSides) -> JudgedCase:
    head, result, scored = sides.head, sides.result, sides.scored
    vouched = head.scores if scored and accuracy.vouches(scored) else None
    checks = outputs.judge(
        sides.base, head, result.base_agreement, sides.planned.gates, paired=result.base is not None, vouched=vouched
    )
    if result.unchecked:
        checks = [each.replace(circumstance="not-computed") for each in checks]
    has_compared = any(each.against == "finite" or (each.agreement and each.agreement.each) for each in checks)
    has_fallen = scored is not None and scored.change.verdict == "regressed"
    return case.replace(
        metrics=(*([scored.change] if scored else []), *case.metrics),
        unchecked=result.unchecked,
        samples=scored.samples if scored else None,
        outputs=tuple(checks),
        checked_on=_checked_on(case, head) if scored or (has_compared and not result.unchecked) else None,
        divergence=result.divergence if has_fallen or any(each.outcome == "wrong" for each in checks) else None,
    )


def doubt(sides: ComparedSides) -> tuple[Statement | None, bool]:
    """With whether the case may not pass for it. More launches bring no more samples, so only a grave one blocks."""
    if sides.drops_samples:
        return Plain("samples-dropped"), True
    if sides.relabels_stored_samples:
        return Plain("samples-relabelled"), True
    if not (sides.scored and accuracy.is_suspect(change := sides.scored.change)):
        return None, False
    accepted = sides.planned.accepted
    is_accepted = accepted and -(change.change_pct or 0) <= accepted.accuracy_points
    return OfMetric("few-samples", change), sides.scored.is_grave and not is_accepted


def unchecked(case: JudgedCase, sides: ComparedSides) -> list[Statement]:
    """Notes on what could not be checked."""
    if case.untimed and not case.untimed.ran:
        return []
    unscored = [Plain(sides.result.unscored)] if sides.result.unscored and not sides.drops_samples else []
    if scored := sides.scored:
        unscored += [Plain("poor-score")] if accuracy.is_poor(scored.change) else []
        unscored += [Plain("other-score")] if sides.base and sides.base.scores and not scored.samples.paired else []
    return [*unscored, *_uncompared(case, sides)]


def _uncompared(case: JudgedCase, sides: ComparedSides) -> list[Statement]:
    if unchecked := sides.result.unchecked:
        # Outputs that nothing asked for are told of with the figures.
        return [Plain("arithmetic-left-out")] if unchecked.why == "too-slow" else []
    if any(each.against != "finite" for each in case.outputs) or sides.planned.gates.output_tolerance_pct is None:
        return []
    if sides.result.outputs_unseen:
        return [Plain("outputs-unseen")]
    if sides.result.base:
        return [] if same_work(sides.result.base, sides.head) else [Plain("outputs-of-other-inputs")]
    return [Plain("outputs-not-stored")] if sides.base and not sides.identical else []


def _checked_on(case: JudgedCase, head: SideResult) -> Literal["generated", "example", "samples"]:
    if head.model.samples_digest:
        return "samples"
    return "generated" if head.model.inputs_origin == "generated" or case.case.tokens else "example"
