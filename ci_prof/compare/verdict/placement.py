"""The gates on placement: no operator may fall off a delegate, and no partition may split."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from ci_prof.compare.verdict import metrics
from ci_prof.records.artifacts import ModelFacts
from ci_prof.records.cases import Gates
from ci_prof.records.comparison import MetricChange
from ci_prof.records.metrics import Gate
from ci_prof.records.placement import ComparedPlacement, CpuCalls, PlacedOperator, Placement

# What a call may share with the base's that it is, the surest first. An edit above it moves its line.
_LIKENESSES = (("module", "inputs", "file", "line"), ("module", "inputs"), ("module",), ("inputs",), ())


def compared(base: ModelFacts | None, head: ModelFacts) -> ComparedPlacement | None:
    if (own := head.placement) is None:
        return None
    before = _on_same_delegate(base, head)
    new = _unmatched(before.outside, own.outside) if before else set()
    places: dict[Hashable, list[int]] = defaultdict(list)
    for index, call in enumerate(own.outside):
        places[_likeness(call, ("module", "file", "line")), index in new].append(index)
    rows = [
        CpuCalls(**dict(own.outside[indices[0]]), calls=len(indices), new=len(new.intersection(indices)))
        for indices in places.values()
    ]
    # One that the delegate gives a reason for may have taken the others with it.
    rows.sort(key=lambda row: (not row.new, not row.reason))
    return ComparedPlacement(delegate=own.delegate, partitions=own.partitions, outside=rows, inside=own.inside)


def lost_delegate(base: ModelFacts | None, head: ModelFacts) -> str | None:
    """The title of one that took a part of the base, and takes none of head."""
    if not (base and base.placement and base.placement.partitions):
        return None
    is_kept = set(base.backends) <= set(head.backends) and (head.placement is None or head.placement.partitions > 0)
    return None if is_kept else base.placement.delegate


def changes(base: ModelFacts | None, head: ModelFacts, gates: Gates) -> list[MetricChange]:
    """Nothing where neither side has a placement."""
    on_calls = gates.metrics.get("portable_operators", metrics.NO_GATE)
    on_partitions = gates.metrics.get("partitions", metrics.NO_GATE)
    before, found = _on_same_delegate(base, head), []
    if placed := compared(base, head):
        calls_before = len(before.outside) if before else None
        calls = metrics.judge_exact("portable_operators", calls_before, placed.calls_outside, on_calls)
        if before and _fall_off(placed, before, on_calls):
            calls = calls.replace(verdict="regressed")
        found.append(calls)
    if placed and not placed.partitions and on_partitions.change_pct is not None:
        # As with a limit, neither the base nor an acceptance excuses it: no later fall could be seen.
        unused = metrics.judge_exact("partitions", before.partitions if before else None, 0, on_partitions)
        found.append(unused.replace(verdict="regressed", over_limit=True))
    elif base and base.placement and lost_delegate(base, head):
        lost = metrics.judge_exact("partitions", base.placement.partitions, 0, on_partitions)
        found.append(lost.replace(verdict=lost.verdict and "regressed"))
    elif placed:
        partitions_before = before.partitions if before else None
        found.append(metrics.judge_exact("partitions", partitions_before, placed.partitions, on_partitions))
    return found


def _fall_off(head: ComparedPlacement, base: Placement, gate: Gate) -> bool:
    """The new calls count by themselves, or a convolution could fall off in the shadow of a copy that came back."""
    new = sum(each.new for each in head.outside)
    if gate.change_pct is None or new < max(1, gate.floor):
        return False
    return 100 * new >= len(base.outside) * gate.change_pct


def _on_same_delegate(base: ModelFacts | None, head: ModelFacts) -> Placement | None:
    """The base's placement. Nothing can fall off a delegate that took nothing, or that head no longer has."""
    is_same = base and base.placement and base.placement.partitions and set(base.backends) <= set(head.backends)
    return base.placement if base and is_same else None


def _unmatched(base: Sequence[PlacedOperator], head: Sequence[PlacedOperator]) -> set[int]:
    """The places of head's calls that the base lacks."""
    old, new = list(base), set(range(len(head)))
    for parts in _LIKENESSES:
        unclaimed: dict[Hashable, list[PlacedOperator]] = defaultdict(list)
        for call in old:
            unclaimed[_likeness(call, parts)].append(call)
        for index in sorted(new):
            if alike := unclaimed[_likeness(head[index], parts)]:
                alike.pop()
                new.remove(index)
        old = [call for alike in unclaimed.values() for call in alike]
    return new


def _likeness(call: PlacedOperator, parts: Sequence[str]) -> Hashable:
    return call.name, *(getattr(call.source, part, None) for part in parts)
