"""What every kind of trace is read into: each stretch of time that an operator spent in itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ci_prof.records.results import OperatorKind, Trait
from ci_prof.records.sources import Source

FRAMEWORK = "Framework overhead"

Ints = NDArray[np.int64]


class Label(NamedTuple):
    """A row of the operator table. One that stands for one place in the graph has its `instruction`."""

    name: str
    kind: OperatorKind
    instruction: int | None = None
    source: Source | None = None
    trait: Trait | None = None


@dataclass(frozen=True)
class Spans:
    """`row` indexes `labels`, and `inference` indexes `latencies_ns`. A span starts within its own inference."""

    labels: list[Label]
    row: Ints
    inference: Ints
    start_ns: Ints
    self_ns: Ints
    latencies_ns: Ints
    load_ns: int | None
    events: int
    notes: tuple[str, ...] = ()

    def after(self, cold: int) -> "Spans":
        """Without the first inferences, though never without the last."""
        cold = min(cold, len(self.latencies_ns) - 1)
        kept = self.inference >= cold
        return replace(
            self,
            row=self.row[kept],
            start_ns=self.start_ns[kept],
            self_ns=self.self_ns[kept],
            inference=self.inference[kept] - cold,
            latencies_ns=self.latencies_ns[cold:],
        )


def joined(parts: Sequence[Spans]) -> Spans:
    """Several launches as one."""
    labels = {
        label: index for index, label in enumerate(dict.fromkeys(label for part in parts for label in part.labels))
    }
    firsts = np.cumsum([0, *(len(part.latencies_ns) for part in parts)])
    return replace(
        parts[0],
        labels=list(labels),
        row=np.concatenate([np.array([labels[label] for label in part.labels])[part.row] for part in parts]),
        inference=np.concatenate([part.inference + first for part, first in zip(parts, firsts, strict=False)]),
        start_ns=np.concatenate([part.start_ns for part in parts]),
        self_ns=np.concatenate([part.self_ns for part in parts]),
        latencies_ns=np.concatenate([part.latencies_ns for part in parts]),
        events=sum(part.events for part in parts),
    )
