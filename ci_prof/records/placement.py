"""Which operators a GPU's or an NPU's delegate took, and which it left on the CPU."""

from typing import Literal

from pydantic import NonNegativeInt

from ci_prof.records.base import Record
from ci_prof.records.cases import SideName
from ci_prof.records.sources import Source


class PlacedOperator(Record):
    """One call. `reason` is the delegate's own for refusing it, where it gives one."""

    name: str
    source: Source | None = None
    reason: str | None = None


class Placement(Record):
    """`delegate` is a title. Operators are in the order of execution. Not every runtime tells those `inside`."""

    delegate: str
    partitions: NonNegativeInt
    outside: tuple[PlacedOperator, ...] = ()
    inside: tuple[PlacedOperator, ...] = ()


class CpuCalls(PlacedOperator):
    """The calls to one operator from one place. The base made all but the `new` ones on the CPU too."""

    calls: NonNegativeInt
    new: NonNegativeInt = 0


class ComparedPlacement(Record):
    """Head's, with the new operators first."""

    delegate: str
    partitions: NonNegativeInt
    outside: tuple[CpuCalls, ...] = ()
    inside: tuple[PlacedOperator, ...] = ()

    @property
    def calls_outside(self) -> int:
        return sum(each.calls for each in self.outside)

    @property
    def fallen(self) -> tuple[CpuCalls, ...]:
        return tuple(each for each in self.outside if each.new)


class Untimed(Record):
    """Why a case has a placement and no times. `name` is that of the delegate which is lacking, or of the software GPU.

    `sides` are those that it holds for. Another side could have been timed.
    """

    why: Literal["no-backend", "software-gpu"]
    name: str
    sides: tuple[SideName, ...]

    @property
    def ran(self) -> bool:
        return self.why == "software-gpu"
