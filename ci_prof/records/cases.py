"""The vocabulary of a check: cases, sides, metrics, gates and verdicts."""

from dataclasses import dataclass
from typing import Literal

from pydantic import NonNegativeFloat, PositiveInt

from ci_prof.records.base import FileName, Record
from ci_prof.units import Unit

Precision = Literal["fp32", "fp16", "int8", "int8-dynamic", "int4", "int4-channel"]
Backend = Literal["xnnpack", "portable"]
BaseOutputs = Literal["auto", "always", "off"]
SideName = Literal["base", "head"]

Verdict = Literal[
    "regressed", "improved", "unchanged", "inconclusive", "no-baseline", "incomparable", "skipped", "failed"
]
# Why a case was not judged by the usual comparison.
State = Literal["identical", "added", "removed", "base-failed", "short-history", "other-environment", "short-budget"]
Evidence = Literal["exact", "paired", "stored"]

MetricName = Literal[
    "latency", "tail_latency", "first_inference", "load_time", "peak_memory", "size", "planned_memory",
    "portable_operators",
]  # fmt: skip


@dataclass(frozen=True)
class Metric:
    label: str
    unit: Unit
    exact: bool


METRICS: dict[MetricName, Metric] = {
    "latency": Metric("latency", "ns", exact=False),
    "tail_latency": Metric("tail latency (p95)", "ns", exact=False),
    "first_inference": Metric("first inference", "ns", exact=False),
    "load_time": Metric("load time", "ns", exact=False),
    "peak_memory": Metric("peak memory", "bytes", exact=False),
    "size": Metric("model size", "bytes", exact=True),
    "planned_memory": Metric("planned memory", "bytes", exact=True),
    "portable_operators": Metric("operators outside the delegate", "count", exact=True),
}


class Case(Record):
    id: FileName
    model: str
    method: str = "forward"
    precision: Precision = "fp32"
    backend: Backend = "xnnpack"
    target: str = "local"
    threads: PositiveInt = 1

    @property
    def export_key(self) -> tuple[str, ...]:
        """Cases that differ only in where or how they run share one export."""
        return self.model, self.method, self.precision, self.backend


class Gate(Record):
    """A change counts once it reaches both `change_pct` and `floor`. `floor` and `limit` are in the metric's unit."""

    change_pct: NonNegativeFloat | None = None
    floor: NonNegativeFloat = 0
    limit: NonNegativeFloat | None = None


class Gates(Record):
    metrics: dict[MetricName, Gate]
    output_tolerance_pct: NonNegativeFloat | None
    base_outputs: BaseOutputs = "auto"


class Revision(Record):
    """Where a side came from. `label` is a ref or a file, as the user named it."""

    label: str
    commit: str | None = None
    dirty: bool = False
