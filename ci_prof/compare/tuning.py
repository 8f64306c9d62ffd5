"""Reads the judged cases of a tuning: which candidates are accurate enough, which leads, and which nothing beats."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from ci_prof.compare.verdict import accuracy
from ci_prof.records.cases import Precision
from ci_prof.records.comparison import CaseComparison, MetricChange
from ci_prof.records.layers import Sketch, Sketches
from ci_prof.records.tuning import Candidate, Fidelity, Recipe

# An interval from fewer scores rests on little but the assumption that they are normal.
LEAST_SAMPLES = 10
# Figures closer than these count as equal: ratios of speed, size and memory, and points of accuracy.
SPEED_MARGIN, SIZE_MARGIN, MEMORY_MARGIN, POINTS_MARGIN = 1.02, 1.01, 1.05, 0.1
# Their activations are rounded to scales that a calibration has fixed.
STATIC_PRECISIONS = ("int8", "int8-tensor")
_QUANTISED_LAYERS = ("linear", "conv")


def candidate(name: str, recipe: Recipe, case: CaseComparison, *, exact: bool) -> Candidate:
    """`exact` is whether the recipe leaves the original's arithmetic as it is, but for rounding."""
    is_counted, right = case.measure == "instructions", fidelity(case, exact=exact)
    size, memory = case.metric("size"), case.metric("planned_memory" if is_counted else "peak_memory")
    known = Candidate(
        name=name,
        recipe=recipe,
        size_bytes=size and size.head,
        memory_bytes=memory and memory.head,
        accuracy=right,
        accurate=right.is_enough,
    )
    return with_speed(known, case)


def with_speed(known: Candidate, case: CaseComparison) -> Candidate:
    own, deciding = case.metric(case.measure), case.deciding
    if own is None or deciding is None:
        return known
    known = known.replace(change_pct=own.change_pct, speed=deciding.verdict)
    if case.measure == "latency":
        return known.replace(latency_ns=own.head, interval_pct=own.interval_pct)
    exactly = None if own.change_pct is None else (own.change_pct, own.change_pct)
    return known.replace(instructions=own.head, interval_pct=exactly, cost=case.metric("estimated_cost"))


def fidelity(case: CaseComparison, *, exact: bool) -> Fidelity:
    """A check passes what it cannot fault. A tuning recommends only what it can show, so doubt is not enough here."""
    score, samples = case.metric("accuracy"), case.samples
    errors = {check.against: check.error_pct for check in case.outputs}
    known = Fidelity(
        state="unproven" if score else "unchecked",
        output_error_pct=errors.get("base", errors.get("reference")),
        score=score,
        samples=samples.paired if samples else 0,
    )
    if score and score.verdict == "regressed":
        return known.replace(state="lost")
    if wrong := next((check for check in case.outputs if check.outcome == "wrong"), None):
        return known.replace(state="wrong-outputs", detail=wrong.detail)
    if score and known.samples >= LEAST_SAMPLES and _is_surely_within_gate(score):
        return known.replace(state="kept")
    agrees = any(check.outcome == "agrees" and check.error_pct is not None for check in case.outputs)
    agrees &= all(check.outcome == "agrees" for check in case.outputs if check.against == "base")
    if exact and agrees and not case.unchecked and not (samples and samples.worse):
        return known.replace(state="same-outputs")
    return known


def _is_surely_within_gate(score: MetricChange) -> bool:
    """By the interval, since a few samples that all agree are called `unchanged` too."""
    if score.interval_pct is None or score.threshold_pct is None or accuracy.is_poor(score):
        return False
    return score.interval_pct[0] > score.threshold_pct


def leader(candidates: Sequence[Candidate]) -> Candidate | None:
    """The fastest that is surely faster and accurate enough. Of two that are as fast, the earlier, which is simpler."""
    best = None
    for each in candidates:
        if each.accurate and each.speed == "improved" and not each.failure and (not best or is_ahead(each, best)):
            best = each
    return best


def is_ahead(one: Candidate, other: Candidate) -> bool:
    return one.ratio * SPEED_MARGIN < other.ratio


def has_lost_accuracy(each: Candidate) -> bool:
    """Whether the samples point to a loss, so that more of them are unlikely to clear it."""
    if each.accurate or not (each.accuracy and (score := each.accuracy.score)):
        return False
    return each.accuracy.state != "unproven" or (score.change_pct or 0) < (score.threshold_pct or 0) / 2


def with_marks(candidates: Sequence[Candidate]) -> tuple[Candidate, ...]:
    """A candidate that is known to be wrong neither gets a mark nor takes one away. Of equals, the first has it."""
    running = [
        each
        for each in candidates
        if each.accuracy and each.accuracy.state not in ("lost", "wrong-outputs") and not each.failure
    ]
    marked: list[Candidate] = []
    for each in running:
        is_beaten = any(min(leads := _leads(other, each)) >= -1 and max(leads) > 1 for other in running)
        if not (is_beaten or any(min(_leads(earlier, each)) >= -1 for earlier in marked)):
            marked.append(each)
    return tuple(each.replace(unbeaten=each in marked) for each in candidates)


def _leads(one: Candidate, other: Candidate) -> tuple[float, ...]:
    """How far `one` is ahead in each respect, in units of its margin. A difference that may be noise is none."""

    def by_ratio(own: float | None, theirs: float | None, margin: float) -> float:
        return math.log(theirs / own, margin) if own and theirs else 0

    speed = by_ratio(one.ratio, other.ratio, SPEED_MARGIN)
    faster, slower = (one, other) if speed > 0 else (other, one)
    return (
        speed if faster.speed == "improved" or slower.speed == "regressed" else 0,
        by_ratio(one.size_bytes, other.size_bytes, SIZE_MARGIN),
        by_ratio(one.memory_bytes, other.memory_bytes, MEMORY_MARGIN),
        (_loss(other) - _loss(one)) / POINTS_MARGIN,
        2 * (one.accurate - other.accurate),
    )


def _loss(each: Candidate) -> float:
    """In points of the score, or without samples in percent of the outputs."""
    assert each.accuracy
    score = each.accuracy.score
    return -(score.change_pct or 0) if score else each.accuracy.output_error_pct or 0


def sensitive_layers(sketches: Sketches, precision: Precision) -> list[str]:
    """The layers that a precision changes, those first at which the error against the eager model grows most.

    With a static precision, a layer's input has been rounded by the layer before it, so the two go together.
    """
    paths, rises, before = list(sketches.eager), {}, 0.0
    for path, following in zip(paths, [*paths[1:], None], strict=False):
        if path not in sketches.exported:
            continue
        expected = sketches.eager[path]
        is_changed = any(kind in expected.operator.lower() for kind in _QUANTISED_LAYERS)
        if following and following not in sketches.exported and "norm" in sketches.eager[following].operator.lower():
            # The norm has been folded into this layer, which now gives the norm's result.
            expected = sketches.eager[following]
        error = _squared_error(sketches.exported[path], expected)
        if is_changed:
            rises[path] = error - before
        before = error
    ranked = sorted(rises, key=lambda path: -rises[path])
    if precision not in STATIC_PRECISIONS:
        return ranked
    producers = {path: former for former, path in itertools.pairwise(rises)}
    return list(dict.fromkeys(each for path in ranked for each in (path, producers.get(path, path))))


def _squared_error(got: Sketch, wanted: Sketch) -> float:
    own, expected = np.array(got.values), np.array(wanted.values)
    return float(np.square(own - expected).sum() / max(np.square(expected).sum(), 1e-30))
