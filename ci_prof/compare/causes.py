"""Which operators account for a change in latency, or in instructions."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

from ci_prof.compare import alignment
from ci_prof.records.artifacts import ModelFacts
from ci_prof.records.comparison import Cause
from ci_prof.records.results import Node, OperatorTime

MOST_CAUSES = 5
# An operator with a smaller part of the change is within what traces differ by anyway.
LEAST_SHARE = 0.1
# The part of the traced launches in which an operator must have moved the way latency did.
CONSISTENT = 0.8


def attribute(base: Sequence[OperatorTime], head: Sequence[OperatorTime], *, slower: bool) -> tuple[Cause, ...]:
    """Operators that moved the way latency did, largest first.

    Operators are matched by name. `share` is the part of all movement in that direction, so shares stay within 1 even
    when one operator takes over from another.
    """
    if not base or not head:
        return ()
    old, new = ({operator.name: operator for operator in side} for side in (base, head))
    sign = 1 if slower else -1
    moved = {name: _changes_ns(old.get(name), new.get(name)) for name in old | new}
    total_ns = sum(max(0, sign * statistics.median(changes)) for changes in moved.values())
    causes = []
    for name, changes in moved.items():
        change_ns = statistics.median(changes)
        consistent = sum(sign * change > 0 for change in changes) >= CONSISTENT * len(changes)
        if consistent and sign * change_ns >= LEAST_SHARE * total_ns:
            base_ns = statistics.median(old[name].launches_ns) if name in old else 0
            causes.append(
                Cause(
                    operator=name,
                    kind=(old | new)[name].kind,
                    category=(old | new)[name].category,
                    base_ns=base_ns,
                    head_ns=max(0, base_ns + change_ns),
                    change_ns=change_ns,
                    share=sign * change_ns / total_ns,
                    base_calls=old[name].calls if name in old else 0,
                    head_calls=new[name].calls if name in new else 0,
                )
            )
    return tuple(sorted(causes, key=lambda cause: -cause.share)[:MOST_CAUSES])


def attribute_instructions(base: Sequence[Node], head: Sequence[Node], *, more: bool) -> tuple[Cause, ...]:
    """Nodes that moved the way the total did. Those of one name are one cause, and one alone has its own number."""
    sign = 1 if more else -1
    old_labels, new_labels = alignment.labels(base), alignment.labels(head)
    groups: dict[str, list[Cause]] = defaultdict(list)
    for old, new in alignment.align(base, head):
        before, after = 0 if old is None else base[old].instructions, 0 if new is None else head[new].instructions
        node, label = (head[new], new_labels[new]) if new is not None else (base[old or 0], old_labels[old or 0])
        if sign * (after - before) > 0:
            cause = Cause(
                operator=label,
                kind=node.kind,
                category=node.category,
                base_instructions=before,
                head_instructions=after,
                share=sign * (after - before),
                base_calls=old is not None,
                head_calls=new is not None,
            )
            groups[node.name].append(cause)
    total = sum(cause.share for group in groups.values() for cause in group)
    merged = (_merged(name, group) for name, group in groups.items())
    causes = [cause.replace(share=cause.share / total) for cause in merged if cause.share >= LEAST_SHARE * total]
    return tuple(sorted(causes, key=lambda cause: -cause.share)[:MOST_CAUSES])


def _merged(name: str, group: Sequence[Cause]) -> Cause:
    largest = max(group, key=lambda cause: cause.share)
    if largest.share >= (1 - LEAST_SHARE) * sum(cause.share for cause in group):
        return largest
    figures = ("base_instructions", "head_instructions", "share", "base_calls", "head_calls")
    return largest.replace(operator=name, **{key: sum(getattr(cause, key) for cause in group) for key in figures})


def new_portable_operators(base: ModelFacts, head: ModelFacts) -> dict[str, int]:
    added = {name: calls - base.portable_operators.get(name, 0) for name, calls in head.portable_operators.items()}
    return {name: calls for name, calls in added.items() if calls > 0}


def _changes_ns(base: OperatorTime | None, head: OperatorTime | None) -> list[float]:
    if base and head:
        return [new - old for old, new in zip(base.launches_ns, head.launches_ns, strict=False)]
    return list(head.launches_ns) if head else [-time for time in base.launches_ns] if base else []
