"""The operator table: where the time of one inference goes."""

import re
from dataclasses import dataclass

import numpy as np

from ci_prof.records.results import Category, OperatorKind, Trait
from ci_prof.records.sources import Source
from ci_prof.traces.categories import categorise
from ci_prof.traces.spans import Ints, Spans

_NODE_NUMBER = re.compile(r" #\d+$")


@dataclass(frozen=True)
class TracedOperator:
    """Self time and calls within one inference. `share` is of the mean inference.

    A row for one place in the graph has its `instruction`, and its `order` among the events.
    """

    name: str
    kind: OperatorKind
    category: Category
    calls: float
    mean_ns: float
    median_ns: float
    share: float
    instruction: int | None = None
    order: int = 0
    source: Source | None = None
    trait: Trait | None = None

    @property
    def label(self) -> str:
        return self.name if self.instruction is None else f"{self.name} (instruction {self.instruction})"


@dataclass(frozen=True)
class Profile:
    """`operators` are in order of falling share, and their shares sum to 1."""

    latencies_ns: Ints
    load_ns: int | None
    operators: tuple[TracedOperator, ...]
    events: int
    notes: tuple[str, ...]

    @property
    def in_order(self) -> list[TracedOperator]:
        """As they first ran, with the runtime's own work last."""
        return sorted(self.operators, key=lambda operator: (operator.kind == "overhead", operator.order))


def of(spans: Spans) -> Profile:
    return Profile(spans.latencies_ns, spans.load_ns, _aggregate(spans), spans.events, spans.notes)


def without_number(name: str) -> str:
    """XNNPACK numbers its operators within each call of the delegate."""
    return _NODE_NUMBER.sub("", name)


def _aggregate(spans: Spans) -> tuple[TracedOperator, ...]:
    used, firsts, row, calls = np.unique(spans.row, return_index=True, return_inverse=True, return_counts=True)
    labels, inference, inferences = [spans.labels[index] for index in used], spans.inference, len(spans.latencies_ns)
    cells, cell_of_event = np.unique(row * inferences + inference, return_inverse=True)
    cell_ns = np.bincount(cell_of_event, weights=spans.self_ns)
    by_row = np.split(cell_ns, np.searchsorted(cells, np.arange(1, len(labels)) * inferences))
    total_ns = cell_ns.sum() or 1
    operators = [
        TracedOperator(
            name=name,
            kind=kind,
            category="Other" if kind == "overhead" else categorise(name),
            calls=float(calls[index] / inferences),
            mean_ns=float(times.sum() / inferences),
            # An inference that did not call the operator spent no time in it.
            median_ns=float(np.median(np.pad(times, (0, inferences - len(times)))))
            if 2 * len(times) >= inferences
            else 0,
            share=float(times.sum() / total_ns),
            instruction=instruction,
            source=source,
            trait=trait,
            order=int(firsts[index]),
        )
        for index, ((name, kind, instruction, source, trait), times) in enumerate(zip(labels, by_row, strict=True))
    ]
    return tuple(sorted(operators, key=lambda operator: (-operator.share, operator.name)))
