"""Every metric, declared once: what it is called, where it is read from, and its default gate."""

from dataclasses import dataclass
from typing import Literal, get_args

from pydantic import NonNegativeFloat

from ci_prof.records.base import Record
from ci_prof.units import Unit

MetricName = Literal[
    "latency", "tail_latency", "first_inference", "load_time", "peak_memory", "size", "planned_memory",
    "portable_operators", "partitions", "instructions", "prefill_rate", "decode_rate", "accuracy", "estimated_cost",
    "settled_latency",
]  # fmt: skip


class Gate(Record):
    """A change counts once it reaches both `change_pct` and `floor`. `floor` and `limit` are in the metric's unit."""

    change_pct: NonNegativeFloat | None = None
    floor: NonNegativeFloat = 0
    limit: NonNegativeFloat | None = None


@dataclass(frozen=True)
class Metric:
    """A noisy metric is read from the field `of_launch` of each Launch, and one of the files from ModelFacts.

    Either field is None where the figure is unknown, as in older baselines. A noisy figure is above 0.
    One with a default `gate` has a key under `gates` in the config, which `about` describes. A `large_rise` is told
    even with no gate.
    """

    label: str
    unit: Unit
    exact: bool = False
    of_launch: str | None = None
    of_files: str | None = None
    gate: Gate | None = None
    about: str = ""
    large_rise: Gate | None = None
    short_label: str | None = None
    higher_is_better: bool = False

    def __post_init__(self) -> None:
        if self.gate and self.unit not in ("ns", "bytes", "count"):
            raise TypeError(f"The metric '{self.label}' has a gate, so its unit must be ns, bytes or count.")
        if self.higher_is_better and (self.gate or self.of_launch or self.of_files):
            raise TypeError(f"Only a rise fails a gate, so declare the inverse of '{self.label}', such as a time.")


METRICS: dict[MetricName, Metric] = {
    # Two builds of the same code can differ by 1% from memory layout alone.
    "latency": Metric(
        "latency", "ns", of_launch="latency_ns", gate=Gate(change_pct=2), about="The median time of one inference.",
    ),
    "tail_latency": Metric(
        "tail latency (p95)", "ns", of_launch="tail_ns", gate=Gate(), large_rise=Gate(change_pct=50),
        about="The time that one inference in twenty exceeds. It has no gate by default.",
    ),
    "first_inference": Metric(
        "first inference", "ns", of_launch="first_inference_ns", gate=Gate(), large_rise=Gate(change_pct=50, floor=1e6),
        about="The time of a process's first inference. It has no gate by default.",
    ),
    "settled_latency": Metric(
        "settled latency", "ns", gate=Gate(),
        about="The latency in the last quarter of a `sustained` run. It has no gate by default.",
    ),
    # Loading is mostly page faults, and varies far more than inference.
    "load_time": Metric(
        "load time", "ns", of_launch="load_ns", gate=Gate(change_pct=25, floor=5e6),
        about="The time to load the program and initialise its method.",
    ),
    "peak_memory": Metric(
        "peak memory", "bytes", of_launch="peak_memory_bytes", gate=Gate(change_pct=10, floor=2e6),
        about="The runner's peak resident memory.",
    ),
    "size": Metric(
        "model size", "bytes", exact=True, of_files="size_bytes", gate=Gate(change_pct=5, floor=4e3),
        about="The model's file and its external weights.", short_label="size",
    ),
    "planned_memory": Metric(
        "planned memory", "bytes", exact=True, of_files="planned_memory_bytes", gate=Gate(change_pct=10, floor=100e3),
        about="The buffers of the method's memory plan.",
    ),
    "portable_operators": Metric(
        "operators outside the delegate", "count", exact=True, of_files="portable_calls", gate=Gate(change_pct=0),
        about="Calls to operators outside the delegate.", short_label="delegation",
    ),
    "partitions": Metric(
        "partitions", "count", exact=True, of_files="delegate_calls", gate=Gate(change_pct=0),
        about="The parts into which a delegate other than XNNPACK has cut the model.",
    ),
    # Two models lay their heaps out differently, which moves the count of the same operators by a few hundred.
    "instructions": Metric(
        "instructions", "count", exact=True, gate=Gate(change_pct=1, floor=2000),
        about="The instructions of one inference under emulation.",
    ),
    # As a part of the base's. It shares the gate of `instructions`, and its interval spans the profiles.
    "estimated_cost": Metric("estimated cost", "%", exact=True),
    # A language model's latency, turned into tokens a second.
    "prefill_rate": Metric("prefill", "tokens/s", higher_is_better=True),
    "decode_rate": Metric("decode", "tokens/s", higher_is_better=True),
    # Its gate is an AccuracyRule, and its changes are in points.
    "accuracy": Metric("accuracy", "%", exact=True, higher_is_better=True),
}  # fmt: skip
if unmatched := METRICS.keys() ^ set(get_args(MetricName)):
    raise TypeError(f"List {', '.join(sorted(unmatched))} in both MetricName and METRICS.")
# Those that `history` follows, in the order of their importance. Load time varies too much between jobs for a trend.
FOLLOWED: tuple[MetricName, ...] = ("latency", "instructions", "accuracy", "size", "planned_memory", "peak_memory")
DEFAULT_GATES = {name: metric.gate for name, metric in METRICS.items() if metric.gate}
