"""Gives the operators that ran their sources and traits."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import TypeVar

from ci_prof.records.results import Site, Trait
from ci_prof.records.sources import Call, Source, SourceMap
from ci_prof.traces.categories import role

S = TypeVar("S", bound=Site)


def located(sites: Sequence[S], source_map: SourceMap) -> tuple[S, ...]:
    """`sites` are in the order of execution."""
    by_call: dict[int, list[int]] = defaultdict(list)
    for index, site in enumerate(sites):
        if site.instruction is not None and site.instruction in source_map.calls and site.kind != "overhead":
            by_call[site.instruction].append(index)
    found = list(sites)
    for instruction, indices in by_call.items():
        sources = _within(source_map.calls[instruction], [role(sites[index].name) for index in indices])
        for index, source in zip(indices, sources, strict=True):
            found[index] = sites[index].replace(source=source)
    return tuple(found)


def with_traits(sites: Sequence[S], traits: Mapping[int, Trait]) -> tuple[S, ...]:
    return tuple(site.replace(trait=traits[at]) if at in traits else site for at, site in enumerate(sites))


def _within(call: Call, ran: Sequence[str]) -> list[Source | None]:
    """XNNPACK reports no node with an operator, and it fuses, drops and adds some. But it keeps their order.

    So operators are matched with nodes only where a kind has as many of both, and those kinds interleave alike. Any
    other gets the whole partition.
    """
    stored = [(role(kind), source) for kind, source in call.nodes if kind]
    counts = Counter(own for own, _ in stored)
    whole = {own for own, count in Counter(ran).items() if counts[own] == count}
    for trusted in (whole, whole & {"matrix"}):
        nodes = [(own, source) for own, source in stored if own in trusted]
        if [own for own, _ in nodes] == [own for own in ran if own in trusted]:
            break
    sources = (source for _, source in nodes)
    return [(next(sources) if own in trusted else None) or call.source for own in ran]
