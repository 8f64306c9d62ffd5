"""The words for what outputs and accuracy were checked on, and the rows of the samples that changed."""

from typing import NamedTuple

from ci_prof.records.comparison import CaseFigures, SampleChange, SampleComparison
from ci_prof.units import format_quantity, plural

MOST_IN_A_COMMENT = 10
HEADINGS = ("Sample", "Expected", "Base", "Head")
_TRUTHS = {"labels": "their labels", "eager": "the eager model", "base": "the base's outputs"}
_WITHOUT_SAMPLES = {
    "generated": "Outputs were checked on generated inputs. To check real ones, give the model `samples`.",
    "example": "Outputs were checked on one input. To check more, give the model `samples`.",
}


class SampleRow(NamedTuple):
    name: str
    expected: str
    base: str
    head: str


def checked_on(case: CaseFigures) -> list[str]:
    change = case.metric("accuracy")
    if not (change and case.samples):
        return [_WITHOUT_SAMPLES[case.checked_on]] if case.checked_on in _WITHOUT_SAMPLES else []
    own, label = case.samples, str(change.label)
    before = "" if change.base is None else f", and {format_quantity(change.base, '%')} in the base"
    count = plural(own.paired or own.scored, "sample")
    figure = f"{label[0].upper()}{label[1:]} is {format_quantity(change.head, '%')}{before}"
    output = f" It scores the output `{own.output}`." if own.output and not own.output.isdecimal() else ""
    told = [f"{figure}, on {count} against {_TRUTHS[own.truth]}.{output}"]
    if own.relabelled and own.truth == "labels":
        whose = "each side has its own labels" if change.evidence == "stored" else "the base's labels count"
        told.append(f"This change renames or relabels {own.relabelled:,}; {whose} until it is merged.")
    if own.paired and own.scored > own.paired:
        told.append(f"Head has {own.scored - own.paired:,} more, which the base lacks.")
    if own.other_inputs:
        told.append(f"Of those, {own.other_inputs:,} have other inputs than in the base, and were matched by name.")
    return [*told, *_where(own)]


def _where(own: SampleComparison) -> list[str]:
    if own.emulated is None:
        return []
    if own.emulated == 0:
        return ["They ran natively, and none on the emulator."]
    if own.emulated_alone:
        return [f"Those are the ones that ran on the emulator. All {own.total:,} together show no sure fall."]
    if own.emulated >= own.total:
        return ["All of them ran on the emulator."]
    rest = "ran natively" if own.scored > own.emulated else "did not run, since there is no native runner"
    return [f"The first {own.emulated:,} ran on the emulator, and the other {own.total - own.emulated:,} {rest}."]


def tally(case: CaseFigures) -> str:
    own = case.samples
    assert own
    return f"Of {plural(own.paired, 'sample')}, {own.worse:,} got worse and {own.better:,} better"


def rows(case: CaseFigures, most: int | None = MOST_IN_A_COMMENT) -> list[SampleRow]:
    return [_row(each) for each in case.samples.changed[:most]] if case.samples else []


def _row(change: SampleChange) -> SampleRow:
    def told(score: float, answer: int | None) -> str:
        if answer is None:
            return format_quantity(100 * score, "%")
        return f"class {answer}, {'right' if score else 'wrong'}"

    expected = "-" if change.wanted is None else f"class {change.wanted}"
    now = "NaN" if change.has_nan else told(change.head, change.head_answer)
    return SampleRow(change.name, expected, told(change.base, change.base_answer), now)
