"""Which operators account for a change in latency."""

import statistics
from collections.abc import Sequence

from ci_prof.records.artifacts import ModelFacts
from ci_prof.records.comparison import Cause
from ci_prof.records.results import OperatorTime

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


def new_portable_operators(base: ModelFacts, head: ModelFacts) -> dict[str, int]:
    added = {name: calls - base.portable_operators.get(name, 0) for name, calls in head.portable_operators.items()}
    return {name: calls for name, calls in added.items() if calls > 0}


def _changes_ns(base: OperatorTime | None, head: OperatorTime | None) -> list[float]:
    if base and head:
        return [new - old for old, new in zip(base.launches_ns, head.launches_ns, strict=False)]
    return list(head.launches_ns) if head else [-time for time in base.launches_ns] if base else []
