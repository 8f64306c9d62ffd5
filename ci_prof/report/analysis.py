"""What `ci_prof analyze` prints: the opening of a profile, and then the whole table of operators."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from rich.console import Console

from ci_prof.records.comparison import CaseComparison, Comparison
from ci_prof.records.results import Category, OperatorKind
from ci_prof.records.sources import Source
from ci_prof.report import operators, profile_terminal, profiling, terminal
from ci_prof.traces.categories import CATEGORIES
from ci_prof.traces.profile import Profile
from ci_prof.units import format_quantity, plural

_BAR_WIDTH = 20


class _Line(NamedTuple):
    """A row of the table of operators, whether they were traced or counted."""

    label: str
    kind: OperatorKind
    category: Category
    calls: float
    share: float
    source: Source | None


def _traced(profile: Profile) -> list[_Line]:
    return [_Line(o.label, o.kind, o.category, o.calls, o.share, o.source) for o in profile.operators]


def _counted(case: CaseComparison, by_node: bool) -> list[_Line]:
    groups = defaultdict(list)
    for at, row in enumerate(case.operators):
        groups[row.name, at if by_node else 0].append(row)
    lines, whole = [], _instructions(case) or 1
    for rows in groups.values():
        first, share = rows[0], sum(row.head or 0 for row in rows) / whole
        lines.append(_Line(first.name, first.kind, first.category, len(rows), share, first.source if by_node else None))
    return sorted(lines, key=lambda line: -line.share)


def _instructions(case: CaseComparison) -> int:
    return round(sum(row.head or 0 for row in case.operators))


def as_json(profile: Profile) -> dict[str, Any]:
    latencies_ms = profile.latencies_ns / 1e6
    times = ({"mean_ms": each.mean_ns / 1e6, "median_ms": each.median_ns / 1e6} for each in profile.operators)
    return {
        "inferences": len(latencies_ms),
        "events": profile.events,
        "load_ms": None if profile.load_ns is None else profile.load_ns / 1e6,
        "latency_ms": {
            "median": float(np.median(latencies_ms)),
            "mean": float(latencies_ms.mean()),
            "min": float(latencies_ms.min()),
            "max": float(latencies_ms.max()),
            "p95": float(np.percentile(latencies_ms, 95)),
        },
        **_lines_as_json(_traced(profile), list(times)),
        "notes": list(profile.notes),
    }


def counted_as_json(case: CaseComparison, by_node: bool) -> dict[str, Any]:
    """With a trace's keys, of which the times are null. Shares are of the instructions."""
    lines, whole = _counted(case, by_node), _instructions(case)
    counts = [{"mean_ms": None, "median_ms": None, "instructions": round(line.share * whole)} for line in lines]
    about = {"inferences": 1, "events": None, "load_ms": None, "latency_ms": None, "instructions": whole}
    return {**about, **_lines_as_json(lines, counts), "notes": []}


def _lines_as_json(lines: Sequence[_Line], figures: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return {
        "outside_delegate_share": sum(line.share for line in lines if line.kind == "portable"),
        "categories": [{"name": name, "share": share} for name, share in _category_shares(lines).items()],
        "operators": [
            {
                "name": line.label,
                "category": line.category,
                "share": line.share,
                "kind": line.kind,
                "calls": line.calls,
                **own,
                "source": line.source and line.source.model_dump(),
            }
            for line, own in zip(lines, figures, strict=True)
        ],
    }


def show_openings(out: Console, comparison: Comparison) -> None:
    for subject in profiling.subjects(comparison):
        terminal.say(out, profiling.answer(subject), "bold")
        terminal.say(out)
        profile_terminal.show_opening(out, subject)
        if remedy := profiling.missing_sources(subject.lead):
            terminal.say(out, remedy, "dim")
        terminal.say(out)


def show_opening_of_trace(out: Console, title: str, profile: Profile, case: CaseComparison) -> None:
    """A trace by itself says nothing of memory or of SME2. `case` has its operators and their findings."""
    subject, median = profiling.Subject(title, [case]), format_quantity(float(np.median(profile.latencies_ns)), "ns")
    largest = "".join(f"; {part:.0%} is in {name}" for name, part in profiling.work(case)[:1])
    terminal.say(out, f"{title} takes {median} with the tracer on{largest}", "bold")
    terminal.say(out)
    profile_terminal.show_facts(out, filter(None, (profiling.where(case), profiling.delegation(subject))))
    profile_terminal.show_changes(out, profiling.changes(subject))
    if remedy := profiling.missing_sources(case):
        terminal.say(out, remedy, "dim")
        terminal.say(out)


def show(out: Console, title: str, profile: Profile, top: int) -> None:
    times = profile.latencies_ns
    low, median, high = (format_quantity(value, "ns") for value in np.percentile(times, [0, 50, 100]))
    terminal.say(out, f"The operators of {title}", "bold")
    load = (
        "" if profile.load_ns is None else f" Loading took {format_quantity(profile.load_ns, 'ns')}, not counted below."
    )
    terminal.say(
        out, f"{plural(len(times), 'inference')} with the tracer on: median {median}, from {low} to {high}.{load}"
    )
    _show_tables(out, _traced(profile), "Mean", lambda share: format_quantity(share * times.mean(), "ns"), top)
    for note in profile.notes:
        terminal.say(out, f"Note: {note}")


def show_counted(out: Console, case: CaseComparison, by_node: bool, top: int) -> None:
    terminal.say(out, f"The operators of {case.id}", "bold")
    terminal.say(out, "One emulated inference. Its instructions were counted, and nothing was timed.")
    whole = _instructions(case)
    _show_tables(out, _counted(case, by_node), "Instructions", lambda share: f"{share * whole:,.0f}", top)


def _show_tables(out: Console, lines: Sequence[_Line], heading: str, amount: Callable[[float], str], top: int) -> None:
    def figures(share: float) -> tuple[str, ...]:
        return amount(share), f"{share:.1%}"

    bars = ((name, *figures(share), "█" * round(share * _BAR_WIDTH)) for name, share in _category_shares(lines).items())
    terminal.table(out, ("Category", f">{heading}", ">Share", ""), bars)
    rows = [
        (o.label, o.kind, o.category, f"{o.calls:g}", *figures(o.share), operators.place(o.source)) for o in lines[:top]
    ]
    if rest := lines[top:]:
        rows.append((f"{len(rest)} more (see --top)", "", "", "", *figures(sum(line.share for line in rest)), ""))
    headings = ["Operator", "Kind", "Category", ">Calls", f">{heading}", ">Share"]
    headings += ["Source"] if any(row[-1] for row in rows) else []
    terminal.table(out, headings, (row[: len(headings)] for row in rows))


def _category_shares(lines: Sequence[_Line]) -> dict[str, float]:
    shares = {name: sum(line.share for line in lines if line.category == name) for name in CATEGORIES}
    return {name: shares[name] for name in sorted(shares, key=lambda name: -shares[name])}
