"""The cells that every view shows of a case's causes, its costliest operators and their sources."""

from collections import defaultdict
from typing import NamedTuple

from ci_prof.compare.explain import alignment
from ci_prof.records.comparison import CaseComparison, Cause, KernelUse
from ci_prof.records.sources import Source
from ci_prof.report import wording
from ci_prof.units import Unit, format_quantity, plural

BAR_WIDTH = 8
MOST_COSTLIEST = 5
MOST_CALLERS = 4
_EIGHTHS = " ▏▎▍▌▋▊▉"
_RUNS_IN = {"portable": "outside the delegate", "delegated": "", "builtin": "", "overhead": "runtime"}


class Row(NamedTuple):
    """`remark` says how the operator differs. A replacement has no `operator`, and nor has the remainder."""

    operator: str
    remark: str
    sources: tuple[Source, ...]
    base: str
    head: str
    change: str
    share: float

    @property
    def part(self) -> str:
        return f"{round(100 * self.share)}%"


def unit_of(case: CaseComparison) -> Unit:
    return "ns" if case.measure == "latency" else "count"


def heading(case: CaseComparison, *, of_causes: bool = False) -> str:
    if of_causes and any(cause.head_cost_pct is not None for cause in case.causes):
        return "Of the base's cost"
    return "Traced" if case.measure == "latency" and not (of_causes and case.causes_from) else "Instructions"


def bar(share: float) -> str:
    whole, eighths = divmod(round(8 * BAR_WIDTH * min(1, max(0, share))), 8)
    return ("█" * whole + _EIGHTHS[eighths]).rstrip()


def module_of(source: Source) -> str:
    return " to ".join(map(_spelt, source.partition)) or _spelt(source.module or "")


def _spelt(module: str) -> str:
    """The layers of a bare nn.Sequential have only numbers."""
    return f"model.{module}" if module[:1].isdecimal() else module


def line_of(source: Source) -> str:
    """A library's file goes by its name alone."""
    return (
        f"{source.file if source.in_repository else source.file.rpartition('/')[2]}:{source.line}"
        if source.file
        else ""
    )


def place(source: Source | None) -> str:
    if source is None:
        return ""
    if source.partition:
        return f"in the partition {module_of(source)}"
    return " at ".join(filter(None, (module_of(source), line_of(source))))


def callers(use: KernelUse) -> list[str]:
    """The lines that call a kernel, each with its first module, and those with the most calls first."""
    by_line: dict[str, list[str]] = defaultdict(list)
    for label in use.operators:
        source = use.sources.get(label)
        by_line[(line_of(source) if source else "") or alignment.family(label)].append(label)
    ranked = sorted(by_line.values(), key=lambda labels: -sum(use.operators[label] for label in labels))
    named = [
        (place(use.sources.get(first)) or first) + (f", and {len(others)} more on that line" if others else "")
        for first, *others in ranked[:MOST_CALLERS]
    ]
    rest = sum(map(len, ranked[MOST_CALLERS:]))
    return [*named, plural(rest, "more operator")] if rest else named


def cause_rows(case: CaseComparison) -> list[Row]:
    """With the remainder last, so that the parts add up."""
    rows = [_cause_row(cause, "count" if case.causes_from else unit_of(case)) for cause in wording.causes(case)]
    main, left = case.metric(case.measure), 1 - sum(round(row.share, 2) for row in rows)
    if not rows or main is None or case.remainder is None or abs(left) < 0.005:
        return rows
    change = wording.signed(case.remainder * (main.head - (main.base or 0)), unit_of(case))
    return [
        *rows,
        Row("", "Everything else", (), "", "", "" if case.causes_from or main is not case.deciding else change, left),
    ]


def _cause_row(cause: Cause, unit: Unit) -> Row:
    before, after = cause.base_ns or cause.base_instructions or 0, cause.head_ns or cause.head_instructions or 0
    if cause.head_cost_pct is not None:
        before, after, unit = cause.base_cost_pct or 0, cause.head_cost_pct, "%"
    inputs = cause.sources[0].inputs if cause.sources else None
    remarks = [
        _sites(cause.sites, cause.sources),
        _RUNS_IN[cause.kind],
        f"was `{cause.base_operator}`" if cause.base_operator else "",
        f"takes {inputs}, was {cause.base_inputs}" if cause.base_inputs and not cause.base_operator else "",
    ]
    base, head = (
        format_quantity(value, unit) if calls else "absent"
        for value, calls in ((before, cause.base_calls), (after, cause.head_calls))
    )
    change = wording.signed(cause.change_ns or after - before, unit)
    if cause.replaced:
        told = wording.replacement(cause) + (f" in {cause.sites} places" if cause.sites > 1 else "")
        return Row("", told, cause.sources, base, head, change, cause.share)
    return Row(cause.operator, "; ".join(filter(None, remarks)), cause.sources, base, head, change, cause.share)


def _sites(count: int, sources: tuple[Source, ...]) -> str:
    """A row's figures are those of all its sites, and must not be read as those of the few that it names."""
    if count == 1:
        return ""
    shown = "; the largest is shown" if len(sources) == 1 else "; the largest are shown"
    return plural(count, "call") + (shown if 0 < len(sources) < count else "")


def costliest(case: CaseComparison) -> list[Row]:
    """By kind, for a case that has no base to be set beside."""
    if any(row.base is not None for row in case.operators):
        return []
    kinds = defaultdict(list)
    for row in sorted(case.operators, key=lambda row: -(row.head or 0)):
        kinds[row.name].append(row)
    amounts = {name: sum(row.head or 0 for row in rows) for name, rows in kinds.items()}
    total, found = sum(amounts.values()) or 1, []
    for name in sorted(amounts, key=lambda name: -amounts[name])[:MOST_COSTLIEST]:
        largest, count = kinds[name][0], len(kinds[name])
        sources = tuple(filter(None, [largest.source]))
        remark = "; ".join(filter(None, (_sites(count, sources), _RUNS_IN[largest.kind])))
        amount = format_quantity(amounts[name], unit_of(case))
        found.append(Row(name, remark, sources, "", amount, "", amounts[name] / total))
    return found
