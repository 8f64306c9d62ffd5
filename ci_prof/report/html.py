"""A comparison as one HTML file that needs no network."""

from ci_prof.records.comparison import CaseComparison, Comparison
from ci_prof.report import (
    charts,
    levels,
    memory,
    modules,
    operators,
    pages,
    placement,
    platforms,
    profiling,
    samples,
    sustained,
    wording,
)
from ci_prof.traces.categories import CATEGORIES

MOST_OPEN = 3


def render(comparison: Comparison) -> str:
    notable = [case.id for case in comparison.cases if not wording.is_quiet(case)]
    is_profile = profiling.applies(comparison)
    opened = notable[:MOST_OPEN] or [case.id for case in comparison.cases[:1]]
    return pages.render(
        "profile.html.j2" if is_profile else "report.html.j2",
        comparison=comparison,
        opened=[case.id for case in comparison.cases if case.exit_code][:MOST_OPEN] if is_profile else opened,
        places={case.id: place for place, case in enumerate(comparison.cases)},
        sites=list(map(_sites, comparison.cases)),
        grid=platforms.grid(comparison),
        categories=CATEGORIES,
        charts=charts,
        levels=levels,
        memory=memory,
        operators=operators,
        placement=placement,
        profiling=profiling,
        samples=samples,
        sustained=sustained,
        wording=wording,
    )


def _sites(case: CaseComparison) -> list[tuple[object, ...]]:
    """The page makes a case's table and chart from these when it is opened, so that a large sweep loads at once."""
    return [
        (
            *(each.name, each.base_name, each.category, operators.place(each.source), each.base, each.head),
            *(modules.path_of(each), int(each.kind == "portable")),
        )
        for each in case.operators
    ]
