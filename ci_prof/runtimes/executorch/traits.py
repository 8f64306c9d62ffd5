"""Gives the operators that ran their traits, from their names and order and from the program."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence

from ci_prof.records.results import Site, Trait
from ci_prof.runtimes.executorch.constants import Marked
from ci_prof.traces import xnnpack
from ci_prof.traces.categories import role

# What follows the softmax of scaled_dot_product_attention, so that a row that is wholly masked gives zeros.
_GUARD = ("eq", "logical_not", "any", "logical_not", "where")
_GUARD_ZEROS = "full_like"
# The scheduler may put other work among them.
_GUARD_REACH = 40


def of(sites: Sequence[Site], calls: Mapping[int, Marked], convolving: Collection[int] = ()) -> dict[int, Trait]:
    """By the index of the site. `sites` are in the order of execution.

    `convolving` are the instructions whose partition stores a convolution. A pointwise one may run as a linear layer.
    """
    found = xnnpack.traits(sites)
    for index, site in enumerate(sites):
        call = calls.get(-1 if site.instruction is None else site.instruction)
        if site.kind == "portable" and call and call.operator == _stem(site):
            found[index] = call.trait
    found.update(dict.fromkeys(_conversions(sites, convolving), "conversion"))
    found.update(dict.fromkeys(_guards(sites), "softmax-guard"))
    return found


def _stem(site: Site) -> str:
    return site.name.partition(".")[0]


def _guards(sites: Sequence[Site]) -> set[int]:
    taken: set[int] = set()
    for start in (index for index, site in enumerate(sites) if role(site.name) == "softmax"):
        near = range(start + 1, min(len(sites), start + _GUARD_REACH))
        outside = [index for index in near if sites[index].kind == "portable" and index not in taken]
        remaining = iter(outside)
        steps = [next((index for index in remaining if _stem(sites[index]) == name), 0) for name in _GUARD]
        zeros = [index for index in outside if index < steps[-1] and _stem(sites[index]) == _GUARD_ZEROS]
        if all(steps) and zeros:
            taken.update(steps, zeros[-1:])
    return taken


def _conversions(sites: Sequence[Site], convolving: Collection[int]) -> Iterator[int]:
    """XNNPACK convolves with channels last, so such a partition transposes on the way in and on the way out.

    The first one's way in and the last one's way out are needed whatever lies between.
    """

    def convolves(index: int) -> bool:
        site = sites[index]
        return site.category == "Convolution" or (site.category == "GEMM" and site.instruction in convolving)

    delegated = (index for index, site in enumerate(sites) if site.kind == "delegated")
    every = (list(own) for _, own in itertools.groupby(delegated, lambda index: sites[index].instruction))
    partitions = [own for own in every if any(map(convolves, own))]
    for number, own in enumerate(partitions):
        convolutions = [index for index in own if convolves(index)]
        transposes = [index for index in own if role(sites[index].name) == "transpose"]
        if number > 0:
            yield from [index for index in transposes if index < convolutions[0]][-1:]
        if number < len(partitions) - 1:
            yield from [index for index in transposes if index > convolutions[-1]][:1]
