"""What a reviewer can act on in one case."""

import dataclasses
import functools
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ci_prof import runtimes
from ci_prof.compare.explain import alignment, standing
from ci_prof.compare.explain.leads import (
    Avoidable,
    Cost,
    DataMovement,
    LeftDelegate,
    LostSme2,
    MemoryGrowth,
    OnTheCpu,
    Sme2Headroom,
    Split,
)
from ci_prof.compare.judged import JudgedCase, Lead
from ci_prof.compare.verdict import kernel_gates
from ci_prof.records.cases import SideName, rank
from ci_prof.records.comparison import OperatorChange
from ci_prof.records.placement import ComparedPlacement, CpuCalls
from ci_prof.records.results import Node, SideResult
from ci_prof.traces.categories import MATRIX, categorise, role

MOST_OF_A_KIND = 3
# Each is a mark on a line of a pull request, of which GitHub shows about so many.
MOST_FALLEN = 9
# The part of an inference from which one kind of work is worth a reader's time.
DOMINANT = 0.3
LEAST_HEADROOM = 0.1
# A smaller rise in data movement's part could be noise.
LEAST_NEWS = 0.1


def of_case(case: JudgedCase, base: SideResult | None, head: SideResult) -> tuple[Lead, ...]:
    found = [
        *(_on_the_cpu(case, case.placement) if case.placement else _worth_telling(_left_delegate(case), case)),
        *_split(case, base, head),
        *_lost_sme2(case, head),
        *_growth(base, head),
    ]
    avoidable = _avoidable(case, head, found)
    general: list[DataMovement | Sme2Headroom] = [*_data_movement(case), *_headroom(case, head)]
    return (*found, *avoidable, *(lead for lead in general if lead.new or not _is_explained(lead, avoidable)))


def _avoidable(case: JudgedCase, head: SideResult, news: Sequence[Lead]) -> list[Avoidable]:
    """Without those that would repeat what the change is blamed for."""
    has_sme2 = case.case.kleidiai and case.isa == "sme2" and not any(isinstance(lead, LostSme2) for lead in news)
    lacking = [node.name for node in _without_sme2(head).values()] if has_sme2 else []
    told = {name.partition(".")[0] for name in case.new_portable_operators}
    found = standing.of_case(case, head.model.delegate_calls, lacking)
    return [lead for lead in found if lead.operators[0].partition(".")[0] not in told]


def _is_explained(lead: DataMovement | Sme2Headroom, avoidable: Sequence[Avoidable]) -> bool:
    """Whether findings with a remedy of their own account for most of it."""
    if isinstance(lead, DataMovement):
        kinds = ("idle-copies", "split", "conversions", "dequantised", "outside-delegate", "never-delegated")
        own = [each for each in avoidable if each.kind in kinds]
        own = [each for each in own if each.transposes or categorise(each.operators[0]) == "Data Movement"]
    else:
        own = [each for each in avoidable if each.kind in ("matrix-outside", "no-sme2-kernel", "never-delegated")]
    return sum(each.cost.amount for each in own) >= lead.cost.amount / 2


def total(rows: Iterable[OperatorChange], side: SideName) -> float:
    return sum(getattr(row, side) or 0 for row in rows)


def cost_of(case: JudgedCase, amount: float) -> Cost:
    return Cost(amount, amount / (total(case.operators, "head") or 1))


def _on_the_cpu(case: JudgedCase, placed: ComparedPlacement) -> list[OnTheCpu]:
    """Those that fell off. Of the others, a trace has its own findings, which go by their cost."""
    calls = case.metric("portable_operators")
    at_fault = placed.outside if calls and calls.over_limit else placed.fallen
    if at_fault or case.operators:
        return [OnTheCpu(row, _traced_cost(case, row), source=row.source) for row in at_fault[:MOST_FALLEN]]
    commonest = sorted(placed.outside, key=lambda row: -row.calls)[:MOST_OF_A_KIND]
    return [OnTheCpu(row, None, new=False, source=row.source) for row in commonest]


def _traced_cost(case: JudgedCase, calls: CpuCalls) -> Cost | None:
    def is_among_them(row: OperatorChange) -> bool:
        is_named = row.name.partition(".")[0] == calls.name.partition(".")[0]
        return row.kind == "portable" and is_named and row.source == calls.source

    amount = total(filter(is_among_them, case.operators), "head")
    return cost_of(case, amount) if amount else None


def _left_delegate(case: JudgedCase) -> list[LeftDelegate]:
    """The costliest come first, and the last stands for all that there is no room for."""
    each = sorted((_one_outside(case, name) for name in case.new_portable_operators), key=lambda own: -own.cost.amount)
    # The operators that one line brings, and one remedy removes, are one finding.
    groups: dict[object, list[LeftDelegate]] = defaultdict(list)
    for lead in each:
        (name,), source = lead.operators, lead.source
        remedy = runtimes.named(case.case.runtime).delegation_advice(name)
        groups[(source.file, source.line, remedy) if source and source.line else name].append(lead)
    shown, rest = list(groups.values())[: MOST_OF_A_KIND - 1], list(groups.values())[MOST_OF_A_KIND - 1 :]
    if rest:
        shown.append([lead for group in rest for lead in group])
    return [dataclasses.replace(group[0], operators=tuple(lead.operators[0] for lead in group)) for group in shown]


def _worth_telling(found: Sequence[LeftDelegate], case: JudgedCase) -> Sequence[LeftDelegate]:
    """A change that leaves fewer calls outside the delegate is not blamed for new ones that cost next to nothing."""
    calls = case.metric("portable_operators")
    if not (calls and calls.head < (calls.base or 0) and total(case.operators, "base")):
        return found
    return [lead for lead in found if _new_calls_part(case, lead.operators) >= standing.LEAST_EASY]


def _new_calls_part(case: JudgedCase, names: Sequence[str]) -> float:
    """Of the calls to those operators that the base did not make outside the delegate."""
    stems = {name.partition(".")[0] for name in names}
    rows = (row for row in case.operators if row.kind == "portable" and row.name.partition(".")[0] in stems)
    return cost_of(case, total(filter(_is_new_outside, rows), "head")).part


def _is_new_outside(row: OperatorChange) -> bool:
    """In the base it was absent, another operator, or delegated."""
    return row.base is None or row.base_name is not None or row.base_partition is not None


def _one_outside(case: JudgedCase, name: str) -> LeftDelegate:
    calls = case.new_portable_operators[name]
    # A trace and a program may spell the overload differently.
    outside = (row for row in case.operators if row.kind == "portable" and row.head is not None)
    named = (row for row in outside if row.name.partition(".")[0] == name.partition(".")[0])
    rows = list(filter(_is_new_outside, named))
    if len(rows) > calls:
        # A stored base has no sites, so new calls cannot be told from those that it had too.
        rows = []
    largest = max(rows, key=lambda row: row.head or 0, default=None)
    was_delegated = any(row.base_partition is not None for row in rows)
    cost = cost_of(case, total(rows, "head"))
    return LeftDelegate((name,), calls, was_delegated, cost, source=largest.source if largest else None)


def _split(case: JudgedCase, base: SideResult | None, head: SideResult) -> Iterator[Split]:
    if base is None or not 0 < base.model.delegate_calls < head.model.delegate_calls:
        return
    if base.model.backends != head.model.backends:
        return
    # Without the base's operators, no transpose can be called added.
    traced = case.operators if total(case.operators, "base") else ()
    rows = [row for row in traced if row.kind == "delegated" and role(row.name) == "transpose"]
    added = sum(row.head is not None for row in rows) - sum(row.base is not None for row in rows)
    cost = cost_of(case, total(rows, "head") - total(rows, "base"))
    yield Split(base.model.delegate_calls, head.model.delegate_calls, max(0, added), cost)


def _without_sme2(head: SideResult) -> dict[str, Node]:
    """The matrix operators, by their labels."""
    nodes = head.observation.nodes if head.observation else ()
    return {
        label: node
        for label, node in zip(alignment.labels(nodes), nodes, strict=True)
        if node.category in MATRIX and not any(kernel.isa == "sme2" for kernel in kernel_gates.computing(node))
    }


def _amount(head: SideResult, nodes: Sequence[Node]) -> float:
    """Their instructions, or on hardware the traced time of the same sites."""
    if head.observation is None or head.observation.counted:
        return sum(node.instructions for node in nodes)
    observed, wanted = head.observation.nodes, set(map(id, nodes))
    pairs = alignment.align(observed, head.operators)
    timed = (head.operators[b] for a, b in pairs if a is not None and b is not None and id(observed[a]) in wanted)
    return sum(statistics.median_high(each.launches_ns) for each in timed)


def _lost_sme2(case: JudgedCase, head: SideResult) -> Iterator[LostSme2]:
    names = {check.operator for check in case.kernel_checks if check.rule == "lost" and "sme2" in (check.kernel or "")}
    if not names or not (lost := [node for label, node in _without_sme2(head).items() if label in names]):
        return
    lead = functools.partial(LostSme2, len(lost), cost_of(case, _amount(head, lost)), source=lost[0].source)
    kinds = {node.kind for node in lost}
    if "builtin" in kinds:
        yield lead("builtin")
    elif "portable" in kinds:
        yield lead("portable")
    elif any("qb4w" in (kernel.variant or "") for node in lost for kernel in kernel_gates.computing(node)):
        yield lead("blockwise")
    else:
        yield lead("delegated")


def _growth(base: SideResult | None, head: SideResult) -> Iterator[MemoryGrowth]:
    """It is news unless the base's grew at least half as fast."""
    if head.growth:
        rate, before = head.growth.bytes_per_call, base.growth.bytes_per_call if base and base.growth else 0
        yield MemoryGrowth(rate, before, new=before < rate / 2)


def _movement(case: JudgedCase, side: SideName) -> tuple[float, bool]:
    """Data movement's part of a side, and whether it dominates."""
    totals: dict[str, float] = defaultdict(float)
    for row in (row for row in case.operators if row.kind != "overhead"):
        category = categorise(row.base_name) if side == "base" and row.base_name else row.category
        totals[category] += getattr(row, side) or 0
    moved = totals["Data Movement"]
    part = moved / (total(case.operators, side) or 1)
    return part, part >= DOMINANT and moved == max(totals.values())


def _data_movement(case: JudgedCase) -> Iterator[DataMovement]:
    part, dominates = _movement(case, "head")
    if not dominates:
        return
    before, dominated = _movement(case, "base")
    has_moved = case.remainder is not None and total(case.operators, "base") > 0
    rows = [row for row in case.operators if row.category == "Data Movement"]
    largest = max(rows, key=lambda row: row.head or 0)
    new = has_moved and not dominated and part - before >= LEAST_NEWS
    yield DataMovement(cost_of(case, total(rows, "head")), before, largest.name, new=new, source=largest.source)


def _headroom(case: JudgedCase, head: SideResult) -> Iterator[Sme2Headroom]:
    """Not where SME2 was switched off on purpose, or where its loss is a finding already."""
    is_native_time = case.case.isa is None and case.measure == "latency"
    could_use_it = case.case.kleidiai and case.isa and (rank(case.isa) == rank("sme2") or is_native_time)
    if case.placement or not could_use_it or any(check.rule == "lost" for check in case.kernel_checks):
        return
    nodes = list(_without_sme2(head).values())
    if (cost := cost_of(case, _amount(head, nodes))).part >= LEAST_HEADROOM:
        yield Sme2Headroom(len(nodes), cost, new=False, source=max(nodes, key=lambda node: node.instructions).source)
