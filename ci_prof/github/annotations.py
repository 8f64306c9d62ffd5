"""Marks the lines of the repository that a regression comes from."""

from collections import defaultdict

from ci_prof.github import job
from ci_prof.records.comparison import Comparison
from ci_prof.report import operators, wording

# GitHub shows ten errors of a step, and the headline is one.
MOST_LINES = 9


def _subject(row: operators.Row, sites: int) -> str:
    """A replacement's remark says it all."""
    return f"{row.operator}{f', in {sites} sites together' * (sites > 1)}" if row.operator else row.remark


def mark(comparison: Comparison) -> None:
    """Each line gets what the gravest case that names it says."""
    lines: dict[tuple[str, int | None], tuple[bool, list[str]]] = {}
    for case in (case for case in comparison.cases if case.verdict == "regressed"):
        what = f"{case.id}, {wording.gist(case).partition(', most')[0]}"
        said = [
            (
                source,
                f"{_subject(row, sites)}: {row.change} ({row.part} of the change in {what}).",
            )
            for row, sites in zip(operators.cause_rows(case), (cause.sites for cause in case.causes), strict=False)
            for source in row.sources
        ]
        said += [(each.source, f"{each.detail} {each.remedy}") for each in case.findings if each.new and each.source]
        own: dict[tuple[str, int | None], list[str]] = defaultdict(list)
        for source, text in said:
            if source.in_repository and source.file and text not in own[source.file, source.line]:
                own[source.file, source.line].append(text)
        lines |= {place: (bool(case.exit_code), texts) for place, texts in own.items() if place not in lines}
    for (file, line), (fails, texts) in list(lines.items())[:MOST_LINES]:
        job.annotate(
            "error" if fails and comparison.exit_code else "warning", "\n".join(texts).replace("`", ""), file, line
        )
