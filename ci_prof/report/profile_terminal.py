"""A profile on a terminal, or in a log."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ci_prof.records.comparison import Comparison, Finding
from ci_prof.report import operators, profiling, terminal, wording
from ci_prof.report.profiling import Subject


def show(out: Console, comparison: Comparison) -> None:
    terminal.say(out, profiling.headline(comparison), "bold red" if comparison.exit_code else "bold")
    terminal.say(out)
    for case in profiling.problems(comparison):
        terminal.show_problem(out, case, f"{case.id}: ")
        terminal.show_placement(out, case)
        terminal.say(out)
    subjects = profiling.subjects(comparison)
    if several := len(subjects) > 1:
        first, *figures = profiling.OVERVIEW
        terminal.table(out, (first, *(f">{name}" for name in figures)), profiling.overview(subjects))
    for subject in subjects[: wording.MOST_IN_DETAIL]:
        if several or profiling.answer(subject) != profiling.headline(comparison):
            terminal.say(out, profiling.answer(subject), "bold")
            terminal.say(out)
        show_opening(out, subject, comparison)
        terminal.show_placement(out, subject.lead)
        terminal.show_costliest(out, subject.lead)
        terminal.show_sustained(out, subject.cases)
        terminal.say(out, " ".join(profiling.small_print(subject)), "dim")
        terminal.say(out)
    terminal.show_footer(out, comparison, profiling.notes(comparison))


def show_opening(out: Console, subject: Subject, comparison: Comparison | None = None) -> None:
    show_facts(out, profiling.facts(subject))
    show_changes(out, profiling.changes(subject))
    terminal.say(out, profiling.next_step(subject, comparison))


def show_facts(out: Console, facts: Iterable[profiling.Fact]) -> None:
    _hanging(out, ((Text(fact.label, "bold"), Text(wording.one_line(fact.text))) for fact in facts))
    terminal.say(out)


def show_changes(out: Console, findings: Sequence[Finding]) -> None:
    if not findings:
        return
    terminal.say(out, "Most worth changing", "bold")
    rows = []
    for number, finding in enumerate(findings[: profiling.MOST_CHANGES], 1):
        rows.append((Text(f"{number}."), Text(wording.one_line(finding.detail))))
        if where := operators.place(finding.source):
            rows.append((Text(), Text(wording.one_line(f"Source: {where}"), "dim")))
        rows.append((Text(), Text(wording.one_line(f"To do: {finding.remedy}"), "cyan")))
    _hanging(out, rows)
    if rest := findings[profiling.MOST_CHANGES :]:
        terminal.say(out, f"Smaller findings are in the report and the JSON: {', '.join(e.kind for e in rest)}.", "dim")
    terminal.say(out)


def _hanging(out: Console, rows: Iterable[tuple[Text, Text]]) -> None:
    """The second column wraps beside the first."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for row in rows:
        grid.add_row(*row)
    for line in out.render_lines(grid, pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        out.print(text, soft_wrap=True)
