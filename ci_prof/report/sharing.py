"""What several cases of a comparison have in common, so that a report says it once."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ci_prof.records.comparison import CaseComparison, Comparison, Finding
from ci_prof.report import wording
from ci_prof.units import listed

MOST_NAMED = 3
MOST_ADVICE = 5


class SharedNote(NamedTuple):
    """`cases` names those that it is said of, with their ids between backticks."""

    cases: str
    text: str


class SharedAdvice(NamedTuple):
    """The finding of one case. `others` names those that have it too, with figures of their own."""

    case: CaseComparison
    finding: Finding
    others: str


def repeated(cases: Sequence[CaseComparison], said: Callable[[CaseComparison], Sequence[str]]) -> set[str]:
    return {text for text, ids in _sayers(cases, said).items() if len(ids) > 1}


def fresh_remedies(case: CaseComparison, earlier: Sequence[CaseComparison]) -> list[str]:
    """Those that no earlier case of the report has given."""
    told = {remedy for each in earlier for remedy in wording.remedies(each)}
    return [remedy for remedy in wording.remedies(case) if remedy not in told]


def notes(
    cases: Sequence[CaseComparison], said: Callable[[CaseComparison], Sequence[str]], *, least: int = 2
) -> list[SharedNote]:
    """Each sentence that at least so many cases have. Those of the same cases go together."""
    together: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for text, ids in _sayers(cases, said).items():
        if len(ids) >= least:
            together[tuple(ids)].append(text)
    return [SharedNote(_named(ids, len(cases)), " ".join(texts)) for ids, texts in together.items()]


def _sayers(cases: Sequence[CaseComparison], said: Callable[[CaseComparison], Sequence[str]]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = defaultdict(list)
    for case in cases:
        for text in dict.fromkeys(said(case)):
            found[text].append(case.id)
    return found


def _named(ids: Sequence[str], total: int | None = None) -> str:
    if len(ids) == total and total > MOST_NAMED:
        return f"All {total} of these cases"
    shown = [f"`{name}`" for name in ids[:MOST_NAMED]]
    return listed([*shown, f"{len(ids) - MOST_NAMED} more"] if ids[MOST_NAMED:] else shown)


def advice(comparison: Comparison) -> list[SharedAdvice]:
    """The findings that are no fault of the change: one for each remedy, from the case where it costs most."""
    alike: dict[tuple[str, str], list[tuple[CaseComparison, Finding]]] = defaultdict(list)
    found = [(case, finding) for case in comparison.cases for finding in case.findings if not finding.new]
    for case, finding in sorted(found, key=lambda each: -(each[1].share or 0)):
        alike[finding.kind, finding.remedy].append((case, finding))
    return [
        SharedAdvice(case, finding, _named(list(dict.fromkeys(each.id for each, _ in rest if each is not case))))
        for (case, finding), *rest in list(alike.values())[:MOST_ADVICE]
    ]


def is_one_line(comparison: Comparison) -> bool:
    """Whether the headline says it all: every case is identical on both sides, and none was timed."""
    return bool(comparison.cases) and all(
        case.state == "identical" and not case.launches and wording.is_quiet(case) for case in comparison.cases
    )
