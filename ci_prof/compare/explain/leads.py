"""The figures of each kind of finding. report/advice.py words them and adds the remedy."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from ci_prof.compare.judged import Lead
from ci_prof.records.placement import CpuCalls


class Cost(NamedTuple):
    """An amount of head's, in the unit of its case's measure, and its part of an inference."""

    amount: float
    part: float


AvoidableKind = Literal[
    "safe-softmax", "idle-copies", "matrix-outside", "split", "outside-delegate", "conversions", "unquantised",
    "dequantised", "no-sme2-kernel", "never-delegated",
]  # fmt: skip


@dataclass(frozen=True)
class Avoidable(Lead):
    """`operators` are the kinds that do this work, costliest first. `cost` includes the `transposes` that it brings."""

    kind: AvoidableKind
    operators: tuple[str, ...]
    calls: int
    cost: Cost
    transposes: int = 0


@dataclass(frozen=True)
class LeftDelegate(Lead):
    """The other figures are those of the first operator, which is the costliest."""

    operators: tuple[str, ...]
    calls: int
    was_delegated: bool
    cost: Cost


@dataclass(frozen=True)
class OnTheCpu(Lead):
    """A row of a placement. `cost` is None where nothing was traced."""

    row: CpuCalls
    cost: Cost | None


@dataclass(frozen=True)
class Split(Lead):
    before: int
    after: int
    transposes: int
    cost: Cost


@dataclass(frozen=True)
class LostSme2(Lead):
    operators: int
    cost: Cost
    now: Literal["builtin", "portable", "blockwise", "delegated"]


@dataclass(frozen=True)
class MemoryGrowth(Lead):
    bytes_per_call: float
    in_base: float


@dataclass(frozen=True)
class DataMovement(Lead):
    cost: Cost
    part_in_base: float
    largest: str


@dataclass(frozen=True)
class Sme2Headroom(Lead):
    operators: int
    cost: Cost


@dataclass(frozen=True)
class PoorScaling(Lead):
    fewest_threads: int
    fewest_ns: float
    latency_ns: float
    limit: Literal["cores", "slower", "portable", "sme-unit", "small"]
    cores: int
    portable: Cost
