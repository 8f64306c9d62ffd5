"""Comparisons and tables on a terminal, or in a log."""

from collections.abc import Collection, Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ci_prof.records.base import Failure
from ci_prof.records.cases import Verdict
from ci_prof.records.comparison import CaseComparison, Comparison, Finding, LevelTable
from ci_prof.report import costs, devices, levels, operators, placement, platforms, samples, sharing, sustained, wording

# Where there is no terminal to fit, no figure or name should be wrapped.
LOG_WIDTH = 200
_STYLES: dict[Verdict, str] = {"regressed": "red", "failed": "red", "improved": "green", "unchanged": "green"}


def console() -> Console:
    probe = Console()
    return Console(markup=False, highlight=False, emoji=False, width=None if probe.is_terminal else LOG_WIDTH)


def say(out: Console, line: str = "", style: str = "") -> None:
    out.print(Text(wording.one_line(line), style), soft_wrap=True)


def table(out: Console, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A heading that starts with `>` is of a column of figures."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, padding=(0, 1))
    for heading in headings:
        figures = heading.startswith(">")
        grid.add_column(heading.lstrip(">"), justify="right" if figures else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(wording.one_line(cell)) for cell in row))
    say(out)
    out.print(grid)
    say(out)


def show(out: Console, comparison: Comparison) -> None:
    say(out, wording.headline(comparison), f"bold {_STYLES.get(comparison.verdict, 'yellow')}")
    several = len(comparison.cases) > 1
    if several:
        _show_overview(out, comparison.cases)
    else:
        say(out)
    notable = [case for case in comparison.cases if not (several and wording.is_quiet(case))]
    detailed = notable[: wording.MOST_IN_DETAIL]
    told = sharing.repeated(detailed, wording.remarks) | sharing.repeated(detailed, _small_print)
    for case in detailed:
        show_case(out, case, f"{case.id}: " if several else "", told)
        told |= set(wording.remedies(case))
    for note in [*sharing.notes(detailed, wording.remarks), *sharing.notes(detailed, _small_print)]:
        say(out, f"{note.cases}: {note.text}")
    _show_advice(out, comparison, [case.id for case in notable])
    for case in notable[wording.MOST_IN_DETAIL :]:
        say(out, f"{case.id}: {wording.sentence(case.reason)}")
    show_sustained(out, comparison.cases)
    if grid := platforms.grid(comparison):
        table(out, ("Latency of", *(f">{name}" for name in grid.targets)), grid.rows)
    for each in comparison.levels[: levels.MOST_TABLES]:
        show_levels(out, each)
    show_footer(out, comparison, comparison.notes)


def _small_print(case: CaseComparison) -> list[str]:
    return [*wording.about_export(case), *costs.about_estimate(case), *devices.conditions(case)] if case.metrics else []


def _show_advice(out: Console, comparison: Comparison, shown: Collection[str]) -> None:
    if advice := [each for each in sharing.advice(comparison) if each.case.id in shown]:
        say(out, "Ways to make it faster, with or without this change:")
        for each in advice:
            _show_finding(out, each.finding, f"{each.case.id}: " if comparison.cases[1:] else "")
            say(out, f"    {each.finding.remedy}", "dim")
        say(out)


def _show_finding(out: Console, finding: Finding, title: str) -> None:
    where = f" ({operators.place(finding.source)})" if finding.source else ""
    say(out, f"  - {title}{finding.detail}{where}")


def show_footer(out: Console, comparison: Comparison, notes: Sequence[str]) -> None:
    for note in notes:
        say(out, f"Note: {note}")
    say(out, wording.provenance(comparison), "dim")
    if comparison.reproduce:
        say(out, f"To reproduce: {wording.reproduce_command(comparison)}", "dim")


def show_sustained(out: Console, cases: Sequence[CaseComparison]) -> None:
    if rows := sustained.rows(cases):
        table(out, (sustained.TITLE, *sustained.HEADINGS), rows)


def show_levels(out: Console, each: LevelTable) -> None:
    say(out, f"{each.id} by ISA level. {levels.summary(each)}", "bold")
    headings = [f">{name}" for name in levels.headings(each)]
    table(out, ["Category", *headings], [*levels.category_rows(each), levels.total_row(each)])
    table(out, ["Operator", *headings], levels.operator_rows(each))
    say(out, levels.caveat(each), "dim")


def _show_overview(out: Console, cases: Sequence[CaseComparison]) -> None:
    if timed := [case for case in cases if case.measure == "latency" and not case.untimed]:
        rows = ((case.id, wording.status(case), *wording.main_row(case)[1:5]) for case in timed)
        table(out, ("Case", "Verdict", ">Base", ">Head", ">Change", ">Interval"), rows)
    if counted := [case for case in cases if case.measure == "instructions" and not case.untimed]:
        cells = (
            (c.id, wording.status(c), *wording.main_row(c)[1:4], wording.cost_change(c), wording.kernel_level(c))
            for c in counted
        )
        table(
            out, ("Emulated case", "Verdict", ">Base", ">Head", ">Instructions", ">Estimated cost", "KleidiAI"), cells
        )
    if untimed := [(case.id, wording.status(case), *placement.overview(case)) for case in cases if case.untimed]:
        *words, calls, partitions = placement.OVERVIEW
        table(out, ("Untimed case", "Verdict", *words, f">{calls}", f">{partitions}"), untimed)


def show_evidence(out: Console, failure: Failure | None) -> None:
    for line in failure.evidence.splitlines() if failure else ():
        say(out, f"  | {line}", "dim")


def _named(row: operators.Row | placement.PlacementRow) -> tuple[str, str]:
    return ", ".join(filter(None, (row.operator, row.remark))), operators.place(next(iter(row.sources), None))


def show_problem(out: Console, case: CaseComparison, title: str, told: Collection[str] = ()) -> None:
    say(out, title + wording.sentence(case.reason), _STYLES.get(case.verdict, "yellow"))
    show_evidence(out, case.failure)
    for remark in wording.remarks(case):
        if remark not in told:
            say(out, f"  - {remark}")


def show_costliest(out: Console, case: CaseComparison) -> None:
    if costliest := operators.costliest(case):
        cells = ((*_named(row), row.head, row.part, operators.bar(row.share)) for row in costliest)
        table(out, ("Operator", "Source", f">{operators.heading(case)}", ">Part", ""), cells)


def show_placement(out: Console, case: CaseComparison) -> None:
    if rows := placement.rows(case):
        *named, calls = placement.HEADINGS
        table(out, (*named, f">{calls}"), ((*_named(row), row.calls) for row in rows))


def show_case(out: Console, case: CaseComparison, title: str, told: Collection[str] = ()) -> None:
    """`told` are the sentences that the report has elsewhere."""
    show_problem(out, case, title, told)
    for finding in (finding for finding in case.findings if finding.new):
        _show_finding(out, finding, "")
    if changed := samples.rows(case):
        say(out, f"  - {samples.tally(case)}.")
        table(out, samples.HEADINGS, changed)
    if causes := operators.cause_rows(case):
        rows = (
            (*_named(r), r.head and f"{r.base} → {r.head}", r.change, r.part, operators.bar(r.share)) for r in causes
        )
        table(out, ("Operator", "Source", f">{operators.heading(case, of_causes=True)}", ">Change", ">Part", ""), rows)
    if case.registered:
        table(out, ("Registered kernel, which may not have executed", "ISA"), wording.registered(case))
    show_placement(out, case)
    show_costliest(out, case)
    for remedy in wording.remedies(case):
        if remedy not in told:
            say(out, f"To do: {remedy}", "cyan")
    if case.metrics:
        headings = ("Metric", ">Base", ">Head", ">Change", ">Interval", ">Gate", "Evidence")
        table(out, headings, map(wording.metric_row, case.metrics))
        own = (sentence for sentence in _small_print(case) if sentence not in told)
        say(out, " ".join([wording.sentence(wording.method(case)), *own]), "dim")
    say(out)
