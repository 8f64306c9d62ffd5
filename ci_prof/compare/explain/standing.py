"""The findings that hold for a model as it is, whether or not a change brought them. No operator is in two of them."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ci_prof import runtimes
from ci_prof.compare.explain import alignment, leads
from ci_prof.compare.explain.leads import Avoidable, Cost
from ci_prof.compare.judged import JudgedCase
from ci_prof.records.comparison import OperatorChange
from ci_prof.traces.categories import MATRIX, role

# The part of an inference from which a fault with an exact remedy is worth telling, and one that takes more work.
LEAST_EASY, LEAST_HARD = 0.01, 0.05

_Rows = list[OperatorChange]


def of_case(case: JudgedCase, partitions: int, without_sme2: Sequence[str] = ()) -> list[Avoidable]:
    """Costliest first. `without_sme2` names the matrix operators that ran no SME2 kernel where there is SME2."""
    rows = [row for row in case.operators if row.head is not None]
    search = _Search(case, rows, sum(row.head or 0 for row in rows) or 1)
    if not partitions and (undelegated := search.never_delegated()):
        return [undelegated]
    found = [
        *search.with_trait(),
        *search.products_outside(),
        *search.unquantised(),
        *search.without_sme2(without_sme2),
        *search.outside(partitions),
    ]
    return sorted(found, key=lambda lead: -lead.cost.amount)


class _Search:
    def __init__(self, case: JudgedCase, rows: _Rows, whole: float) -> None:
        self.case, self.rows, self.whole = case, rows, whole
        self.runtime = runtimes.named(case.case.runtime)
        self.claimed: set[int] = set()

    @property
    def left(self) -> _Rows:
        return [row for row in self.rows if id(row) not in self.claimed]

    def lead(self, kind: leads.AvoidableKind, own: _Rows, least: float, extra: _Rows | None = None) -> list[Avoidable]:
        """Claims the operators, and the `extra` work that they bring. The list is empty if they cost too little."""
        self.claimed.update(map(id, [*own, *(extra or [])]))
        amount = sum(row.head or 0 for row in [*own, *(extra or [])])
        if not own or amount < least * self.whole:
            return []
        by_name: dict[str, float] = defaultdict(float)
        for row in own:
            by_name[row.name] += row.head or 0
        names = tuple(sorted(by_name, key=lambda name: -by_name[name]))
        largest = max((row for row in own if row.name == names[0]), key=lambda row: row.head or 0)
        cost = Cost(amount, amount / self.whole)
        return [Avoidable(kind, names, len(own), cost, len(extra or []), new=False, source=largest.source)]

    def never_delegated(self) -> Avoidable | None:
        """Without a matrix operator, a delegate may well have been tried and have found nothing to take."""
        outside = [row for row in self.rows if row.kind == "portable"]
        if not any(row.category in MATRIX for row in outside):
            return None
        return next(iter(self.lead("never-delegated", outside, 0)))

    def with_trait(self) -> Iterator[Avoidable]:
        yield from self.lead("safe-softmax", [row for row in self.rows if row.trait == "softmax-guard"], LEAST_EASY)
        yield from self.lead("idle-copies", [row for row in self.rows if row.trait == "idle-copy"], LEAST_EASY)

    def products_outside(self) -> Iterator[Avoidable]:
        """Weights that are transposed for such a product, on its own line, are part of its cost."""
        outside = [row for row in self.left if row.kind == "portable" and row.category in MATRIX]
        lines = {_line(row) for row in outside if row.source and row.source.line}
        transposes = [row for row in self.left if role(row.name) == "transpose" and _line(row) in lines]
        yield from self.lead(
            "matrix-outside", outside, LEAST_EASY, transposes if len(transposes) <= len(outside) else []
        )

    def unquantised(self) -> Iterator[Avoidable]:
        yield from self.lead("dequantised", [row for row in self.left if row.trait == "dequantising"], LEAST_EASY)
        if any(row.trait == "quantised-weights" for row in self.rows):
            yield from self.lead("unquantised", [row for row in self.left if row.trait == "float-weights"], LEAST_HARD)

    def without_sme2(self, names: Sequence[str]) -> Iterator[Avoidable]:
        """Only where the runtime knows that the precision is the reason."""
        wanted = {name for name in names if self.runtime.sme2_advice(name)}
        own = [row for row in self.left if row.name in wanted]
        # A name that some operators ran SME2 under is not the reason why the others did not.
        if len(own) <= sum(name in wanted for name in names):
            yield from self.lead("no-sme2-kernel", own, LEAST_HARD)

    def outside(self, partitions: int) -> Iterator[Avoidable]:
        """The rest of what is outside the delegate: between its partitions, and before or after them all."""
        conversions = [row for row in self.left if row.trait == "conversion"]
        places = [at for at, row in enumerate(self.rows) if row.kind == "delegated"]
        if not places:
            # The runtime adds these itself. The line to change is that of the operator which made the first necessary.
            culprit = next((after for row, after in itertools.pairwise(self.rows) if row.trait == "conversion"), None)
            for lead in self.lead("conversions", conversions, LEAST_HARD):
                yield dataclasses.replace(lead, source=culprit.source if culprit else None)
        inner = set(map(id, self.rows[places[0] : places[-1]])) if places and partitions > 1 else set()
        between = [row for row in self.left if row.kind == "portable" and id(row) in inner]
        yield from self.lead("split", between, LEAST_HARD, conversions)
        if partitions:
            families: dict[str, _Rows] = defaultdict(list)
            for row in (row for row in self.left if row.kind == "portable"):
                families[alignment.family(row.name)].append(row)
            for own in families.values():
                yield from self.lead("outside-delegate", own, LEAST_HARD)


def _line(row: OperatorChange) -> tuple[object, ...] | None:
    return (row.source.module, row.source.file, row.source.line) if row.source else None
