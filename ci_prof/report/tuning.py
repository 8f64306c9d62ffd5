"""The words and the table of a tuning, and its view on a terminal."""

import math
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from rich.console import Console

from ci_prof import runtimes
from ci_prof.config import rewrites
from ci_prof.errors import RunnerError
from ci_prof.records.base import Failure
from ci_prof.records.comparison import MetricChange
from ci_prof.records.tuning import Candidate, Dimension, TuningResult, WhyUntried
from ci_prof.report import terminal, wording
from ci_prof.units import format_change, format_points, format_quantity, plural

BEST, UNBEATEN = "★", "●"
# A candidate that was passed over is named if it takes less than this part of what the best takes.
WORTH_TELLING = 0.95
_DIMENSIONS: dict[Dimension, str] = {
    "rewrites": "graph rewrites",
    "memory-format": "the memory format",
    "session": "session options",
    "precisions": "other precisions",
    "kept-layers": "keeping sensitive layers in fp32",
    "threads": "other thread counts",
}
# The other reasons go without saying: the flags asked for it, or the model has no such thing.
_WHY_UNTRIED: dict[WhyUntried, str] = {
    "ready-file": "These need a new export. To try them, give the model a `source` function in the config",
    "no-samples": "Only samples can tell whether that is needed",
    "emulated": "An emulator counts the work of one thread",
    "one-core": "The target has one core",
    "out-of-time": "The time ran out",
}
_INPUTS = {"generated": "a made-up input", "example": "the example input", "samples": "the samples"}


class TuningRow(NamedTuple):
    mark: str
    name: str
    amount: str
    change: str
    interval: str
    size: str
    memory: str
    accuracy: str


def headline(result: TuningResult) -> str:
    original, winner = result.original, result.winner
    if result.outcome == "unconfirmed":
        return f"{result.model}: the time ran out before the leading candidate could be measured again"
    if winner is None and result.out_of_time:
        return f"{result.model}: the time ran out before a faster candidate was found"
    if winner is None and len(result.candidates) == 1:
        return f"{result.model}: no candidate was tried"
    if winner is None:
        is_any_faster = any(each.speed == "improved" for each in result.candidates)
        return f"{result.model}: nothing {'accurate enough ' * is_any_faster}is surely faster than the original"
    amounts = f"from {_amount(original)} to {_amount(winner)}"
    what = "instructions go" if result.measure == "instructions" else f"{_time_name(result)} goes"
    return f"{result.model}: with {winner.name}, {what} {amounts} ({format_change(winner.change_pct or 0)})"


def _time_name(result: TuningResult) -> str:
    if not result.case.tokens:
        return "latency"
    return "time per token" if result.case.phase == "decode" else "time to first token"


def proof(result: TuningResult) -> list[str]:
    """What the answer rests on, and what faster candidate it passed over."""
    found = [] if result.winner is None else [_of_speed(result.winner), *_of_phases(result.winner)]
    found += [_of_accuracy(result.winner, result)] if result.winner else []
    return [*found, *_passed_over(result), *_too_noisy(result), *_out_of_time(result)]


def _of_speed(winner: Candidate) -> str:
    if winner.first_change_pct is None:
        cost = f" Its estimated cost changes by {_span(winner.cost.interval_pct)}." if winner.cost else ""
        return f"The counts are exact, and so need no second measurement.{cost} Confirm the gain on a device."
    return (
        f"That figure is from a second measurement, made after the winner was chosen: {_span(winner.interval_pct)}. "
        f"The first gave {format_change(winner.first_change_pct)}."
    )


def _of_phases(winner: Candidate) -> Iterator[str]:
    for phase, change in winner.phases.items():
        interval = f" ({_span(change.interval_pct)})" if change.interval_pct else ""
        yield f"Its {phase} changes by {format_change(change.change_pct or 0)}{interval}."


def _of_accuracy(winner: Candidate, result: TuningResult) -> str:
    assert winner.accuracy
    right, score = winner.accuracy, winner.accuracy.score
    if right.state == "kept" and score and score.interval_pct:
        loss, allowed = max(0.01, math.ceil(-100 * score.interval_pct[0]) / 100), -(score.threshold_pct or 0)
        return (
            f"On {plural(right.samples, 'sample')}, {score.label} is {_score(score.head)}, against the original's "
            f"{_score(score.base or 0)}. It loses at most {loss:.2f} points, of the {allowed:g} allowed."
        )
    outputs = f"Its outputs are within {_error(right.output_error_pct)} of the original's on {_input(result)}"
    if score:
        return f"{outputs}, and none of {plural(right.samples, 'sample')} scores worse."
    return f"{outputs}. It keeps the original's precision, and was scored on no samples."


def _ahead_of_the_best(result: TuningResult) -> list[Candidate]:
    best = result.winner or result.original
    return [each for each in result.candidates if each.ratio < WORTH_TELLING * best.ratio]


def _too_noisy(result: TuningResult) -> Iterator[str]:
    unsure = [each.name for each in _ahead_of_the_best(result) if each.accurate and each.speed == "inconclusive"]
    if unsure and result.measure == "latency":
        yield f"{', '.join(unsure)} may be faster, but the measurement could not tell. Raise `--budget`."


def _passed_over(result: TuningResult) -> Iterator[str]:
    faster = (each for each in _ahead_of_the_best(result) if each.speed == "improved")
    undecided = [each for each in faster if each.accuracy and each.accuracy.state in ("unproven", "unchecked")]
    if not undecided:
        return
    fastest = min(undecided, key=lambda each: each.ratio)
    assert fastest.accuracy
    opening, score = f"{fastest.name} gives {format_change(fastest.change_pct or 0)}, but", fastest.accuracy.score
    if score:
        doubt = f": it may lose {-score.interval_pct[0]:.2f} points" if score.interval_pct else ""
        yield (
            f"{opening} {plural(fastest.accuracy.samples, 'sample')} cannot show that it is accurate enough{doubt}. "
            "Give more samples, or allow a larger loss with `--max-loss`."
        )
    elif result.measure == "instructions" and fastest.accuracy.output_error_pct is None:
        yield f"{opening} the emulator did not compute its outputs. Raise `--max-time`."
    else:
        yield (
            f"{opening} its accuracy is not checked: {_input(result)} cannot show that. "
            "Give real inputs with `--samples` and `--accuracy`."
        )


def _out_of_time(result: TuningResult) -> Iterator[str]:
    if result.out_of_time:
        yield f"The {_duration(result.time_s)} of `--time` ran out. Run the same command again to go on from here."


def how_to_apply(result: TuningResult) -> str:
    if result.is_in_config:
        return "To get this model, set these keys in the config:"
    return "To get this model, add it to ci_prof.yaml:"


def cautions(result: TuningResult) -> list[str]:
    """What changes for those who call the winner."""
    if result.winner is None:
        return []
    before, recipe = result.original.recipe, result.winner.recipe
    added = (rewrites.REWRITES.get(name) for name in recipe.rewrites if name not in before.rewrites)
    found = [
        f"`{each.name}` gives other results where {each.differs_when}." for each in added if each and each.differs_when
    ]
    if recipe.memory_format != before.memory_format:
        found.append(
            "The model now takes its four-dimensional inputs in NHWC order, and may give such outputs in it too. "
            "Your app must follow each tensor's dimension order."
        )
    if "fp16" in {recipe.precision, before.precision} and recipe.precision != before.precision:
        found.append(f"The model now takes and gives {'fp16' if recipe.precision == 'fp16' else 'fp32'} tensors.")
    if recipe.threads != before.threads:
        found.append(f"Your app must run it with {plural(recipe.threads, 'thread')}, which the file does not record.")
    if recipe.session != before.session:
        found.append("Your app must add the `session` entries to its own session options.")
    return found


def headings(result: TuningResult) -> TuningRow:
    """One that starts with `>` is of a column of figures."""
    labels = (each.accuracy.score.label for each in result.candidates if each.accuracy and each.accuracy.score)
    accuracy = wording.sentence(next(filter(None, labels), "accuracy")).removesuffix(".")
    if result.measure == "instructions":
        return TuningRow(
            "", "Candidate", ">Instructions", ">Change", ">Estimated cost", ">Size", ">Planned memory", accuracy
        )
    time = _time_name(result).capitalize()
    return TuningRow("", "Candidate", f">{time}", ">Change", ">Interval", ">Size", ">Peak memory", accuracy)


def row(each: Candidate, result: TuningResult) -> TuningRow:
    if each.failure or each.same_as:
        return TuningRow(
            "", each.name, "", "", "", "", "", "failed" if each.failure else f"same file as {each.same_as}"
        )
    is_original = each is result.original
    return TuningRow(
        mark=BEST if each is result.winner else UNBEATEN if each.unbeaten else "",
        name=each.name,
        amount=_amount(each),
        change="" if is_original or each.change_pct is None else format_change(each.change_pct),
        interval="" if is_original else _interval(each),
        size=_bytes(each.size_bytes),
        memory=_bytes(each.memory_bytes),
        accuracy=_accuracy(each),
    )


def _interval(each: Candidate) -> str:
    if each.instructions is not None:
        return _span(each.cost.interval_pct) if each.cost else ""
    return _span(each.interval_pct) or "too few launches"


def _accuracy(each: Candidate) -> str:
    assert each.accuracy
    right, error = each.accuracy, _error(each.accuracy.output_error_pct)
    if right.state == "original":
        return _score(right.score.head) if right.score else ""
    if right.state == "wrong-outputs":
        return f"✗ outputs off by {error}" if right.output_error_pct else "✗ wrong outputs"
    if right.score:
        words = {"lost": "✗ {}, too low", "unproven": "? {}, not proven"}.get(right.state, "✓ {}")
        return words.format(_scored(right.score))
    if right.state == "same-outputs":
        return f"✓ outputs within {error}"
    return "? not checked" + ("" if right.output_error_pct is None else f" (outputs within {error})")


def legend(result: TuningResult) -> str:
    best = f"{BEST} is the fastest that is shown to be accurate enough. " if result.winner else ""
    return f"{best}{UNBEATEN} marks a candidate that no other beats in speed, size, memory and accuracy together."


def notes(result: TuningResult) -> list[str]:
    failures: dict[str, list[str]] = {}
    for each in result.candidates:
        if each.failure:
            failures.setdefault(_why_failed(each.failure), []).append(each.name)
    found = [f"{', '.join(names)} failed. {message}" for message, names in failures.items()]
    found += [
        f"{each.name} gave {format_change(each.first_change_pct)} at first, which a second measurement did not confirm."
        for each in result.candidates
        if each.first_change_pct is not None and each.speed != "improved"
    ]
    precisions = {each.recipe.precision for each in result.candidates[1:] if each.accuracy}
    if "int8" in precisions - {result.original.recipe.precision} and not result.has_calibration:
        found.append("int8 was calibrated on the model's example input alone. `--calibration` gives it real inputs.")
    by_reason: dict[WhyUntried, list[str]] = {}
    for dimension, why in result.untried.items():
        if why in _WHY_UNTRIED:
            by_reason.setdefault(why, []).append(_DIMENSIONS[dimension])
    for why, dimensions in by_reason.items():
        opening = "Not finished" if why == "out-of-time" else "Not tried"
        found.append(f"{opening}: {', '.join(dimensions)}. {_WHY_UNTRIED[why]}.")
    if others := result.other_cases:
        more = f" and {len(others) - 1} more" if others[1:] else ""
        found.append(f"Only {result.case.id} was tuned, and not {others[0]}{more}. `--only` chooses another case.")
    return [*found, *result.notes]


def _why_failed(failure: Failure) -> str:
    """The remedy in a runner's failure is for a model of the user's own making, so its evidence is shown instead."""
    if failure.kind == RunnerError.kind and failure.evidence:
        return f"It exports, but does not run: `{failure.evidence.splitlines()[0].replace('`', '')}`."
    return wording.sentence(failure.message)


def provenance(result: TuningResult) -> str:
    where, runner = result.environment, result.runner
    machine = f" on {where.device}, {runtimes.title_of(runner)}" if where and runner else ""
    inputs = f", with inputs of {', '.join(each.sizes for each in result.inputs)}" if result.inputs else ""
    resumed = f" {plural(result.resumed, 'result')} came from an earlier run." if result.resumed else ""
    tried = plural(len(result.candidates) - 1, "candidate")
    return f"{tried} in {_duration(result.took_s)}{machine}{inputs}.{resumed}"


def command(result: TuningResult) -> str:
    return shlex.join(("ci_prof", *result.reproduce))


def show(out: Console, result: TuningResult) -> None:
    terminal.say(out, headline(result), "bold green" if result.winner else "bold yellow")
    for line in proof(result):
        terminal.say(out, line)
    terminal.table(out, headings(result), (row(each, result) for each in result.candidates))
    terminal.say(out, legend(result), "dim")
    if result.config_lines:
        terminal.say(out)
        terminal.say(out, how_to_apply(result), "bold")
        for line in ("", *result.config_lines.splitlines(), ""):
            terminal.say(out, line)
    for line in (*cautions(result), *notes(result)):
        terminal.say(out, f"- {line}")
    terminal.say(out, provenance(result), "dim")


def _amount(each: Candidate) -> str:
    if each.instructions is not None:
        return format_quantity(each.instructions, "count")
    return "" if each.latency_ns is None else format_quantity(each.latency_ns, "ns")


def _span(interval_pct: tuple[float, float] | None) -> str:
    return " to ".join(map(format_change, interval_pct)) if interval_pct else ""


def _bytes(value: float | None) -> str:
    return "" if value is None else format_quantity(value, "bytes")


def _score(percent: float) -> str:
    return format_quantity(percent, "%")


def _scored(score: MetricChange) -> str:
    is_visible = abs(score.change_pct or 0) >= 0.005
    return _score(score.head) + (f" ({format_points(score.change_pct or 0)})" if is_visible else "")


def _error(percent: float | None) -> str:
    percent = max(percent or 0, 0.001)
    return f"{percent:.2g}%" if percent < 10 else f"{percent:,.0f}%"


def _input(result: TuningResult) -> str:
    return _INPUTS[result.checked_on or "generated"]


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
