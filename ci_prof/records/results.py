"""What measuring produces, and what a baseline keeps of it."""

import re
from datetime import datetime
from typing import Literal, Self

from pydantic import AwareDatetime, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from ci_prof.records.artifacts import ModelFacts, RunnerFacts
from ci_prof.records.base import Document, Failure, Record
from ci_prof.records.cases import Case, Isa, Look, Revision, SideName
from ci_prof.records.devices import Cluster, LaunchConditions
from ci_prof.records.placement import Untimed
from ci_prof.records.samples import Scores
from ci_prof.records.sources import Source
from ci_prof.records.sustained import SustainedRun
from ci_prof.records.work import WorkKind, total

# TIME-COMMIT-HASH.json, as the store names a baseline.
BASELINE_NAME = re.compile(r"\d{8}T\d{12}Z-\w+-[0-9a-f]{8}\.json")

Category = Literal["Convolution", "GEMM", "Data Movement", "Elementwise", "Other"]
OperatorKind = Literal["delegated", "portable", "overhead", "builtin"]
# What its runtime can tell of a site beyond its name. A `softmax-guard` gives zeros for a wholly masked row of
# attention, an `idle-copy` returns its input, and a `conversion` changes the layout between convolutions.
# A matrix operator may have constant weights, and a `dequantising` site expands such weights in every inference.
Trait = Literal["softmax-guard", "idle-copy", "conversion", "float-weights", "quantised-weights", "dequantising"]
Pairing = Literal["lockstep", "process-pairs", "solo", "not-measured"]


class Environment(Record):
    """The machine that measured. Stored figures are comparable only within one environment.

    `isa` is the highest level that it has, and None off Arm. An `emulated` one yields counts, and never times.
    """

    device: str
    cores: int
    os: str
    platform: str
    isa: Isa | None = None
    emulated: bool = False
    serial: str | None = None
    soc: str | None = None
    os_build: str | None = None
    features: tuple[str, ...] = ()
    clusters: tuple[Cluster, ...] = ()
    tuning: dict[str, str] = Field(default_factory=dict)
    # How it was measured, where that differs from how format version 1 was.
    method: Literal["shared-cores"] | None = None

    @property
    def is_phone(self) -> bool:
        return self.platform.startswith("android")

    @property
    def identity(self) -> tuple[object, ...]:
        """A field that a later release adds stays out of this while it is empty, or stored baselines would not match.

        The serial is no part of it, so that the equal phones of a pool share their history.
        """
        later = (*sorted(self.tuning.items()), *filter(None, [self.method]))
        return self.device, self.cores, self.os, self.platform, *later


class Launch(Record):
    """One process of one side. `turns_ns` holds the median of each turn, in the order of the rounds.

    In a scenario it holds the means of whole passes. In a user's program each inference is a turn, and a figure that
    it does not tell is None. `tail_ns` is the 95th percentile of its `inferences`.
    """

    latency_ns: PositiveFloat
    load_ns: PositiveFloat | None
    first_inference_ns: PositiveFloat | None
    peak_memory_bytes: PositiveFloat | None
    turns_ns: tuple[PositiveFloat, ...] = ()
    tail_ns: PositiveFloat | None = None
    inferences: NonNegativeInt = 0
    started_first: bool | None = None
    # Whether its turns hold the time to win back the caches from the other side, which `latency_ns` does not.
    cold_turns: bool = False


class Growth(Record):
    """Memory that a runner gained in each of several spans of calls, all on inputs that it had not seen."""

    bytes_per_call: PositiveFloat
    calls: PositiveInt


class Site(Record):
    """One place in the graph where an operator ran. Those of one delegate call share their `instruction`."""

    name: str
    kind: OperatorKind
    category: Category
    instruction: int | None = None
    source: Source | None = None
    trait: Trait | None = None


class OperatorTime(Site):
    """Self time within one inference, with one figure for each traced launch."""

    calls: NonNegativeFloat
    launches_ns: tuple[NonNegativeFloat, ...]


class Node(Site):
    """What a site executed in one observed inference, with its calls to each KleidiAI kernel."""

    instructions: NonNegativeInt = 0
    kernels: dict[str, NonNegativeInt] = Field(default_factory=dict)
    work: dict[WorkKind, NonNegativeInt] = Field(default_factory=dict)


class Observation(Record):
    """What executed in one single-threaded inference. Only an emulator has `counted` the instructions."""

    isa: Isa
    counted: bool
    nodes: tuple[Node, ...]
    # Whether the kernels' arithmetic was counted and not done, so that later operators met other values.
    arithmetic_left_out: bool = False

    @property
    def work(self) -> dict[WorkKind, int]:
        """Empty on hardware, and in format version 1."""
        return total(node.work for node in self.nodes)

    @property
    def instructions(self) -> int | None:
        return sum(node.instructions for node in self.nodes) if self.counted else None


class Deviation(Record):
    """A `mismatch`, such as another shape, leaves no figure."""

    error_pct: NonNegativeFloat | None = None
    mismatch: str | None = None

    def is_within(self, tolerance_pct: float) -> bool:
        return self.error_pct is not None and self.error_pct <= tolerance_pct


class OutputDeviation(Deviation):
    """The worst of one output, in the first call or in all `later` ones."""

    name: str = ""
    later: bool = False


class Agreement(Deviation):
    """How far outputs are from the expected ones: the worst, and each. `left_out` names those not compared."""

    outputs: tuple[OutputDeviation, ...] = ()
    left_out: tuple[str, ...] = ()
    # The former name of each output that was matched by its place.
    renamed: dict[str, str] = Field(default_factory=dict)

    @property
    def each(self) -> tuple[OutputDeviation, ...]:
        """Format version 1 has only the worst."""
        if self.outputs or (self.error_pct is None and self.mismatch is None):
            return self.outputs
        return (OutputDeviation(error_pct=self.error_pct, mismatch=self.mismatch),)


class Divergence(Record):
    """The first layer whose result is beyond the tolerance."""

    against: Literal["reference", "base"]
    operator: str
    source: Source | None = None
    error_pct: NonNegativeFloat | None = None


class SideResult(Record):
    model: ModelFacts
    runner: RunnerFacts
    launches: tuple[Launch, ...] = ()
    tail_latency_ns: PositiveFloat | None = None
    operators: tuple[OperatorTime, ...] = ()
    reference_agreement: Agreement | None = None
    # NaN or infinite output elements, other than those that the reference outputs have too.
    non_finite_outputs: int = 0
    observation: Observation | None = None
    # From XNNPACK's log: how often it named each kernel, whether or not that ever ran.
    registered: dict[str, NonNegativeInt] = Field(default_factory=dict)
    # The inferences at the start of each of its traces that do not count.
    cold_inferences: NonNegativeInt = 0
    growth: Growth | None = None
    scores: Scores | None = None
    sustained: tuple[SustainedRun, ...] = ()

    @model_validator(mode="after")
    def _has_whole_traces(self) -> Self:
        counts = {len(each.launches_ns) for each in self.operators}
        if len(counts) > 1 or 0 in counts:
            raise ValueError("its operators lack the times of some launches")
        return self

    @property
    def instructions(self) -> int | None:
        return self.observation.instructions if self.observation else None

    @property
    def has_figures(self) -> bool:
        """Whether it was timed or counted."""
        return bool(self.launches or self.instructions)


def same_work(base: SideResult, head: SideResult) -> bool:
    """Whether two sides of a case have one model, the same inputs, reference outputs and samples, and one runner."""
    digests = {"digest", "inputs_digest", "reference_digest", "samples_digest"}
    old, new = ((side.model.model_dump(include=digests), side.runner.digest) for side in (base, head))
    return old == new


class Unchecked(Record):
    """Why an emulated case has no outputs, and how long it would have taken to get them."""

    why: Literal["not-needed", "too-slow"]
    expected_s: NonNegativeFloat
    # Whether the count could differ with the model's true values.
    count_may_differ: bool = False


class Skip(Record):
    """Why a target could not give what the case asks of it."""

    state: Literal[
        "isa-unavailable", "unproven", "pending", "withheld", "too-large", "no-credentials", "no-accelerator"
    ]
    reason: str


class CaseResult(Document):
    """A side that no device measured still has what its files tell. outcomes.py says how the fields are read."""

    noun = "case result"

    case: Case
    environment: Environment | None = None
    pairing: Pairing = "not-measured"
    base: SideResult | None = None
    head: SideResult | None = None
    base_failure: Failure | None = None
    head_failure: Failure | None = None
    base_agreement: Agreement | None = None
    divergence: Divergence | None = None
    # Why a case that has a rule for accuracy has no scores.
    unscored: Literal["no-samples", "no-truth", "stock-runner", "own-function", "too-slow"] | None = None
    # A user's program may have no way to save them.
    outputs_unseen: bool = False
    unchecked: Unchecked | None = None
    untimed: Untimed | None = None
    skip: Skip | None = None
    # The cores that both sides were pinned to, and the device's state around each launch after the probes.
    cpus: tuple[int, ...] = ()
    conditions: tuple[LaunchConditions, ...] = ()
    measuring_s: NonNegativeFloat = 0
    # The part of that past the budget, spent on an estimate that was over a gate.
    overtime_s: NonNegativeFloat = 0
    notes: tuple[str, ...] = ()
    # What the exports said.
    warnings: tuple[str, ...] = ()
    # Each side's SideFiles.exported, which tells a result that was copied from another run.
    exported: dict[SideName, str] = Field(default_factory=dict)

    @property
    def sides(self) -> dict[SideName, SideResult]:
        named: dict[SideName, SideResult | None] = {"base": self.base, "head": self.head}
        return {name: side for name, side in named.items() if side}

    @property
    def look(self) -> Look:
        return "overtime" if self.overtime_s else "last"


class Baseline(Document):
    """One job's measurement of one case."""

    noun = "baseline"

    case: Case
    revision: Revision
    measured_at: AwareDatetime
    environment: Environment
    result: SideResult

    @model_validator(mode="after")
    def _was_measured(self) -> Self:
        if not (self.result.has_figures or self.result.model.placement):
            raise ValueError("it holds no launches, no instruction count and no placement")
        return self


def now() -> datetime:
    return datetime.now().astimezone()
