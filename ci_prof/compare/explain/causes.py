"""Which operators account for a change in latency, or in instructions."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ci_prof.compare.explain import replacements
from ci_prof.compare.explain.operators import Diff, Figures, calls, instructions
from ci_prof.records.comparison import Cause, MetricChange, NoCause
from ci_prof.records.sources import Source

MOST_CAUSES = 5
MOST_SOURCES = 3
# An operator with a smaller part of the change is within what traces differ by anyway.
LEAST_SHARE = 0.1
# With less of the change than this in the traces, they say nothing of it.
LEAST_TRACED = 0.25
# The part of the traced launches that must show half of an edited operator's change. For any other, all must.
CONSISTENT = 0.8
# An operator that is the same in both graphs must move by this part of itself, or else alike in every launch.
CLEAR_RISE = 0.1
# Where the operators that were edited make this much of the change, they set its scale, and noise in the rest does not.
MOSTLY_EDITED = 0.5
# By how much of the change the untouched operators may exceed what the edited ones leave of it.
SLACK = 0.35
# An unsure operator with this much of the change shows that the traces disagree.
UNEVEN_SHARE = 0.5
# The drift is that of the kinds of operator with this part of an inference, if there are so many of them.
DRIFT_PART, DRIFT_KINDS = 0.01, 3


@dataclass(frozen=True)
class _Shares:
    """Each row's part of the change in each launch. `own` leaves out the drift that all untouched operators share.

    `traced` and `edited` are the parts of the end-to-end `change` that all operators make, and those that differ in the
    graph. The shares are of `scale` times that change.
    """

    change: float
    traced: float
    edited: float
    scale: float
    whole: Figures
    own: Figures

    @classmethod
    def of(cls, diff: Diff, change: float) -> "_Shares":
        rises = diff.head - diff.base
        traced = _typical(rises, diff.work) / change
        edited = _typical(rises, diff.work & diff.reshaped) / change
        if diff.counted:
            return cls(change, traced, edited, 1, rises / change, rises / change)
        # The tracer can make a change seem larger than it was timed. The excess would show as a saving elsewhere.
        is_rest_disturbed = edited >= MOSTLY_EDITED and traced > edited + SLACK
        scale = max(1, edited if is_rest_disturbed else traced)
        expected = diff.base * np.where(diff.reshaped[:, None], 1, _drift(diff))
        return cls(change, traced, edited, scale, rises / (change * scale), (diff.head - expected) / (change * scale))


def attribute(diff: Diff, change: MetricChange) -> tuple[tuple[Cause, ...], NoCause | None]:
    """The causes, largest first, or why there are none."""
    shares = _Shares.of(diff, change.head - (change.base or 0))
    causes: list[Cause] = []
    untouched: list[Cause] = []
    why_none: NoCause = "thin" if shares.traced >= LEAST_TRACED else "unseen"
    swaps = replacements.find(diff, LEAST_SHARE * abs(shares.change))
    others = _groups(diff, np.median(shares.own, axis=1), but={row for swap in swaps for row in swap.rows})
    for rows, swap in [*((swap.rows, swap) for swap in swaps), *((rows, None) for rows in others)]:
        share, before = _typical(shares.whole, rows), _typical(diff.base, rows)
        if not diff.work[rows[0]]:
            # The runtime's own rows also hold the tracer's cost, so they get only what the operators leave.
            share = min(share, max(0, 1 - shares.traced))
        size = min(share, _typical(shares.own, rows))
        is_edited = bool(diff.reshaped[rows].any())
        if not (diff.counted or _is_sure(shares.own[rows].sum(axis=0), is_edited, before / abs(shares.change))):
            why_none = "uneven" if size >= UNEVEN_SHARE else why_none
        elif size >= LEAST_SHARE:
            cause = _cause(diff, rows, before, share * shares.change, share)
            cause = _as_replacement(cause, swap) if swap else cause
            (causes if is_edited or diff.counted else untouched).append(
                cause.replace(sources=_places(diff, rows) if swap else _sources(diff, rows, shares))
            )
    # Operators that nobody touched, and that claim more than there is to explain, were disturbed while traced.
    if sum(cause.share for cause in untouched) <= 1 - shares.edited / shares.scale + SLACK:
        causes += untouched
    elif untouched:
        why_none = "uneven"
    ranked = tuple(sorted(causes, key=lambda cause: -cause.share)[:MOST_CAUSES])
    return ranked, None if ranked else why_none


def _typical(figures: Figures, rows: Sequence[int] | NDArray[np.bool_]) -> float:
    """The sum of those rows, in the median launch."""
    return float(np.median(figures[rows].sum(axis=0)))


def _drift(diff: Diff) -> Figures:
    """For each launch, how much slower head was in the typical kind of operator that did not change.

    What every kind shares is no one operator's doing.
    """
    kinds: dict[str, list[int]] = defaultdict(list)
    for row in np.flatnonzero(~diff.reshaped).tolist():
        kinds[diff.sites[row].name].append(row)
    sums = [(diff.base[rows].sum(axis=0), diff.head[rows].sum(axis=0)) for rows in kinds.values()]
    ratios = [new / old for old, new in sums if (old > DRIFT_PART * diff.base.sum(axis=0)).all()]
    return np.median(ratios, axis=0) if len(ratios) >= DRIFT_KINDS else np.ones(diff.base.shape[1])


def _as_replacement(cause: Cause, swap: replacements.Replacement) -> Cause:
    """It keeps the name of the costliest newcomer."""
    kinds = {"replaced": swap.replaced, "replacements": swap.replacements}
    return cause.replace(**kinds, sites=swap.places, base_operator=None, base_inputs=None)


def _groups(diff: Diff, shares: Figures, but: Collection[int]) -> Iterator[list[int]]:
    """For each name, the sites that stand out, and apart from them the rest. The largest comes first in each."""
    groups: dict[tuple[str, bool], list[int]] = defaultdict(list)
    stands_out = (diff.reshaped | (shares >= LEAST_SHARE)).tolist()
    for row in np.argsort(-shares, kind="stable").tolist():
        if row not in but:
            groups[diff.sites[row].name, stands_out[row]].append(row)
    for name in dict.fromkeys(name for name, _ in groups):
        large, rest = groups.get((name, True), []), groups.get((name, False), [])
        if large and not diff.reshaped[large].any():
            # A few large sites among many that all moved are just the largest of one cause.
            parts = [[*large, *rest] if shares[rest].sum() >= shares[large].sum() / 2 else large]
        else:
            parts = [rows for rows in (large, rest) if rows]
        for rows in parts:
            is_one_site = abs(shares[rows[1:]].sum()) <= LEAST_SHARE * shares[rows].sum()
            yield rows[:1] if is_one_site else rows


def _is_sure(shares: Figures, reshaped: bool, size: float) -> bool:
    """`size` is the operator's own time in the base, as a part of the change."""
    typical = float(np.median(shares))
    agreeing = int((shares >= typical / 2).sum())
    if reshaped:
        return agreeing >= math.floor(CONSISTENT * len(shares))
    alike = len(shares) > 2 and bool((np.abs(shares - typical) <= typical / 2).all())
    return agreeing == len(shares) and (typical >= CLEAR_RISE * size or alike)


def _sources(diff: Diff, rows: Sequence[int], shares: _Shares) -> tuple[Source, ...]:
    """Of the leading rows. The line of a removed operator is the base's, so it must not be marked in head."""
    parts = np.median(shares.whole[rows], axis=1)
    leading = (row for row, part in zip(rows, parts, strict=True) if part >= parts.mean() / 2)
    found = ((diff.sites[row].source, diff.pairs[row][1]) for row in leading)
    own = (source if new else source.replace(in_repository=False) for source, new in found if source)
    return tuple(dict.fromkeys(own))[:MOST_SOURCES]


def _places(diff: Diff, rows: Sequence[int]) -> tuple[Source, ...]:
    """Of a replacement's newcomers, each module once. Those that are known only by their partition come last."""
    known = (new.source for row in rows if (new := diff.pairs[row][1]) and new.source)
    by_module: dict[object, Source] = {}
    for source in sorted(known, key=lambda source: bool(source.partition)):
        if not (source.partition and by_module):
            by_module.setdefault(source.module, source)
    return tuple(by_module.values())[:MOST_SOURCES]


def _cause(diff: Diff, rows: Sequence[int], before: float, change: float, share: float) -> Cause:
    (old, _), site = diff.pairs[rows[0]], diff.sites[rows[0]]
    was, now = (each.source.inputs if each and each.source else None for each in (old, site))
    cause = Cause(
        operator=diff.labels[rows[0]] if len(rows) == 1 else site.name,
        kind=site.kind,
        category=site.category,
        share=share,
        base_calls=sum(calls(diff.pairs[row][0]) for row in rows),
        head_calls=sum(calls(diff.pairs[row][1]) for row in rows),
        sites=len(rows),
        base_operator=old.name if old and old.name != site.name else None,
        base_inputs=was if now and was != now else None,
    )
    if diff.priced:
        cause = cause.replace(base_cost_pct=before, head_cost_pct=max(0, before + change))
    if diff.counted:
        was_count, count = (sum(instructions(diff.pairs[row][side]) for row in rows) for side in (0, 1))
        return cause.replace(base_instructions=was_count, head_instructions=count)
    return cause.replace(base_ns=before, head_ns=max(0, before + change), change_ns=change)
