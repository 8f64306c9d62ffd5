"""Where a change put some operators in the place of others."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ci_prof.compare.explain import alignment
from ci_prof.compare.explain.operators import Diff, Figures
from ci_prof.records.results import Site
from ci_prof.traces.categories import role

# With more kinds of operator on a side, it is a rewrite, and the operators say more by themselves.
MOST_KINDS = 4


class Replacement(NamedTuple):
    """Every place where the same kinds made way for the same others. Kinds and rows come costliest first."""

    rows: list[int]
    replaced: tuple[str, ...]
    replacements: tuple[str, ...]
    places: int


def find(diff: Diff, least: float) -> list[Replacement]:
    """Only where what went and what came each cost at least `least`. Else one of them is the whole story."""
    alike: dict[tuple[frozenset[str], ...], list[list[int]]] = defaultdict(list)
    for rows in _stretches(diff):
        gone, new = ({role(site.name) for row in rows if (site := diff.pairs[row][side])} for side in (0, 1))
        if len(rows) > 1 and gone - new and new - gone and max(len(gone), len(new)) <= MOST_KINDS:
            alike[frozenset(gone), frozenset(new)].append(rows)
    before, after = np.median(diff.base, axis=1), np.median(diff.head, axis=1)
    found = []
    for stretches in alike.values():
        rows = sorted((row for own in stretches for row in own), key=lambda row: (not diff.pairs[row][1], -after[row]))
        if min(before[rows].sum(), after[rows].sum()) >= least:
            kinds = _kinds(diff, rows, 0, before), _kinds(diff, rows, 1, after)
            found.append(Replacement(rows, *kinds, places=len(stretches)))
    return found


def _stretches(diff: Diff) -> Iterator[list[int]]:
    """The rows that came, went or do something else now, in groups that ran one after another or in one module."""
    stretch: list[int] = []
    for row, (old, new) in enumerate(diff.pairs):
        if not diff.work[row] or (old and new and role(old.name) == role(new.name)):
            continue
        if stretch and row > stretch[-1] + 1 and not _share_a_module(diff.sites[stretch[-1]], diff.sites[row]):
            yield stretch
            stretch = []
        stretch.append(row)
    if stretch:
        yield stretch


def _share_a_module(first: Site, second: Site) -> bool:
    return bool(first.source and second.source and first.source.module and first.source.module == second.source.module)


def _kinds(diff: Diff, rows: Sequence[int], side: int, amounts: Figures) -> tuple[str, ...]:
    totals: dict[str, float] = defaultdict(float)
    for row in rows:
        if site := diff.pairs[row][side]:
            totals[alignment.family(site.name)] += amounts[row]
    return tuple(sorted(totals, key=lambda name: -totals[name]))
