"""The vocabulary of a check: cases, sides, gates and verdicts."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from ci_prof.records.base import FileName, Record
from ci_prof.records.metrics import Gate, MetricName

Precision = Literal["fp32", "fp16", "int8", "int8-tensor", "int8-dynamic", "int4", "int4-channel"]
Backend = Literal["xnnpack", "portable", "vulkan", "coreml", "webgpu", "plugin", "gpu"]
# Any other backend is one of a runtime's `delegates`, and has a placement.
CPU_BACKENDS = ("xnnpack", "portable")
BaseOutputs = Literal["auto", "always", "off"]
SideName = Literal["base", "head"]
Isa = Literal["sme2", "sme", "neon"]
# XNNPACK's names for the kinds of matrix multiplication that KleidiAI has kernels for.
KernelVariant = Literal[
    "pf32_gemm", "pf16_gemm", "pqs8_qc8w_gemm", "qp8_f32_qc8w_gemm", "qp8_f32_qc4w_gemm", "qp8_f32_qb4w_gemm",
]  # fmt: skip

Verdict = Literal[
    "regressed", "improved", "unchanged", "inconclusive", "no-baseline", "incomparable", "skipped", "failed"
]
# Why a case was not judged by the usual comparison.
State = Literal[
    "identical", "added", "removed", "base-failed", "short-history", "other-environment", "short-budget",
    "isa-unavailable", "unproven", "accepted", "pending", "withheld", "optional", "registered",
    "too-large", "no-credentials", "other-inputs", "trade-off", "placement-only", "no-accelerator",
]  # fmt: skip
Evidence = Literal["exact", "paired", "stored", "estimated"]
# When paired launches are judged: at a count that the design names, when the budget ends, or when the overtime does.
Look = Literal["early", "last", "overtime"]


def rank(isa: str | None) -> int:
    """A CPU of one level runs the code of every lower one. What is not an SME extension ranks with Neon."""
    return {"sme2": 2, "sme": 1}.get(isa or "", 0)


class Case(Record):
    """`isa` is None for whatever level the target has. `shape` holds arguments of the model's function.

    `runner` names a program of the user's that takes the place of ours. `phase` is the timed part of a scenario, and
    `tokens` are those of one step of a language model.
    """

    id: FileName
    model: str
    method: str = "forward"
    precision: Precision = "fp32"
    backend: Backend = "xnnpack"
    target: str = "local"
    threads: PositiveInt = 1
    isa: Isa | None = None
    cores: str | None = None
    shape: dict[str, int] = Field(default_factory=dict)
    runtime: str = "executorch"
    runner: str | None = None
    kleidiai: bool = True
    phase: str | None = None
    tokens: PositiveInt | None = None

    @property
    def export_key(self) -> tuple[str, ...]:
        """Cases that differ only in where or how they run share one model artifact."""
        sizes = (f"{name}={size}" for name, size in self.shape.items())
        return self.model, self.method, self.phase or "", self.precision, self.backend, *sizes


class Expectation(Record):
    """A KleidiAI kernel of at least `isa` must compute every operator that matches, or with no pattern, some one."""

    isa: Isa = "sme2"
    operator: str | None = None
    variant: KernelVariant | None = None
    kernel: str | None = None


class AccuracyRule(Record):
    """How samples are scored, and what fails. The figures are points of a percentage, and `limit` is the least.

    The base agrees with itself on every sample, so where its classes are the truth, `fall_from_base` applies.
    """

    metric: str
    output: str | None = None
    fall: NonNegativeFloat | None = 1
    fall_from_base: NonNegativeFloat | None = 5
    limit: NonNegativeFloat | None = None

    @property
    def is_function(self) -> bool:
        return ":" in self.metric

    @property
    def top(self) -> int | None:
        """Among how many of the likeliest classes the right one must be."""
        if self.metric == "next-token":
            return 1
        return int(self.metric[3:]) if self.metric.startswith("top") and not self.is_function else None


class Gates(Record):
    metrics: dict[MetricName, Gate]
    output_tolerance_pct: NonNegativeFloat | None
    base_outputs: BaseOutputs = "auto"
    lost_kernels: bool = True
    expect: tuple[Expectation, ...] = ()
    accuracy: AccuracyRule | None = None

    @property
    def need_observation(self) -> bool:
        """Whether they ask something of what executes, even where nothing has changed."""
        return bool(self.expect) or self.metrics.get("instructions", Gate()).limit is not None

    @property
    def limit_placement(self) -> bool:
        """Whether they ask something of the delegate, even where nothing has changed."""
        return any(self.metrics.get(name, Gate()).limit is not None for name in ("portable_operators", "partitions"))

    def limits_only(self) -> "Gates":
        return self.replace(metrics={name: Gate(limit=gate.limit) for name, gate in self.metrics.items()})


class Acceptance(Record):
    """A change's own statement that it costs this much on purpose."""

    up_to_pct: NonNegativeFloat
    reason: str
    accuracy_points: NonNegativeFloat = 0


class Revision(Record):
    """Where a side came from. `label` is a ref or a file, as the user named it."""

    label: str
    commit: str | None = None
    dirty: bool = False
