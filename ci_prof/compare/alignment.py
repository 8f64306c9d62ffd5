"""Which operator of one side became which of the other, when their names, types and number may all differ."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from ci_prof.records.results import Node

Pair = tuple[int | None, int | None]

_MATRIX = ("Convolution", "GEMM")
_PAIRED, _BASE_ONLY, _HEAD_ONLY = range(3)


def family(name: str) -> str:
    """An operator's name without its layout, data types and kernel type, which follow precision and ISA level."""
    return name.partition(" (")[0]


def labels(nodes: Sequence[Node]) -> list[str]:
    """Each node's name. Where a family has several, it says which of them in the order of execution: `#2`."""
    totals, seen = Counter(family(node.name) for node in nodes), Counter[str]()
    named = []
    for node in nodes:
        own = family(node.name)
        seen[own] += 1
        named.append(f"{own} #{seen[own]}{node.name.removeprefix(own)}" if totals[own] > 1 else node.name)
    return named


def _role(node: Node) -> str:
    """Only nodes of one role can be paired. A linear layer may become a convolution, or a portable addmm."""
    return "matrix" if node.category in _MATRIX else family(node.name)


# What a pair scores for each thing that its nodes share. The same kernels and size pick out one layer among many.
_LIKENESSES: tuple[tuple[Callable[[Node], Hashable], int], ...] = (
    (_role, 8),
    (lambda node: family(node.name), 2),
    (lambda node: node.name, 2),
    (lambda node: tuple(node.kernels), 2),
    (lambda node: tuple(node.kernels.items()), 1),
    (lambda node: (node.name, node.instructions), 2),
)


def align(base: Sequence[Node], head: Sequence[Node]) -> list[Pair]:
    """Every index of both sides once, in order, paired for the highest total score (Needleman and Wunsch).

    Matching the longest equal runs first, as a text diff does, would slide a stack of equal layers past the one that
    changed.
    """
    codes = np.array([_codes([*base, *head], likeness) for likeness, _ in _LIKENESSES])
    old, new = codes[:, : len(base)], codes[:, len(base) :]
    weights = np.array([weight for _, weight in _LIKENESSES])
    best = np.zeros(len(head) + 1, np.int64)
    steps = np.empty((len(base), len(head)), np.int8)
    for row in range(len(base)):
        alike = new == old[:, row, None]
        paired = np.where(alike[0], best[:-1] + weights @ alike, -1)
        reached = np.maximum.accumulate(np.maximum(paired, best[1:]))
        steps[row] = np.where(reached == best[1:], _BASE_ONLY, np.where(reached == paired, _PAIRED, _HEAD_ONLY))
        best[1:] = reached

    pairs: list[Pair] = []
    row, column = len(base), len(head)
    while row or column:
        step = steps[row - 1, column - 1] if row and column else _BASE_ONLY if row else _HEAD_ONLY
        row, column = row - int(step != _HEAD_ONLY), column - int(step != _BASE_ONLY)
        pairs.append((None if step == _HEAD_ONLY else row, None if step == _BASE_ONLY else column))
    return pairs[::-1]


def _codes(nodes: Sequence[Node], likeness: Callable[[Node], Hashable]) -> list[int]:
    known: dict[Hashable, int] = {}
    return [known.setdefault(likeness(node), len(known)) for node in nodes]
