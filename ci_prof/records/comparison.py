"""The judged result of a run. Every report is a view of this one document."""

from typing import Literal

from pydantic import Field

from ci_prof.errors import CiProfError
from ci_prof.records.artifacts import InputFacts, RunnerFacts
from ci_prof.records.base import Document, Failure, Record
from ci_prof.records.cases import Case, Evidence, Isa, KernelVariant, Revision, SideName, State, Verdict
from ci_prof.records.devices import ConditionsSummary
from ci_prof.records.metrics import MetricName
from ci_prof.records.placement import ComparedPlacement, Untimed
from ci_prof.records.results import Category, Divergence, Environment, OperatorKind, Pairing, Trait, Unchecked
from ci_prof.records.samples import Truth
from ci_prof.records.sources import Source
from ci_prof.records.sustained import SustainedRun
from ci_prof.records.work import Range, WorkKind

# The change is spread thinly, the traces disagree about it, or they do not show it.
NoCause = Literal["thin", "uneven", "unseen"]
FindingKind = Literal[
    "left-delegate", "split", "lost-sme2", "data-movement", "sme2-headroom", "threads", "memory-growth",
    "safe-softmax", "idle-copies", "matrix-outside", "outside-delegate", "conversions", "unquantised", "dequantised",
    "no-sme2-kernel", "never-delegated",
]  # fmt: skip


class MetricChange(Record):
    """Values are in the metric's unit. `verdict` is None for a metric that has no gate or nothing to compare with."""

    name: MetricName
    evidence: Evidence | None
    base: float | None
    head: float
    change_pct: float | None = None
    interval_pct: tuple[float, float] | None = None
    confidence_pct: float | None = None
    # The least slowdown that a run as precise as this one would call regressed about 19 times in 20.
    detectable_pct: float | None = None
    threshold_pct: float | None = None
    # Set where the gate's floor, and not its percentage, is what `threshold_pct` comes from.
    floor: float | None = None
    limit: float | None = None
    over_limit: bool = False
    # The timed case that decides in this metric's place.
    advisory_for: str | None = None
    verdict: Verdict | None = None
    # What a report calls it, if not by its name.
    label: str | None = None


class OutputCheck(Record):
    against: Literal["reference", "base", "finite"]
    # "differs" is a disagreement that this change is not blamed for.
    outcome: Literal["agrees", "differs", "wrong"]
    error_pct: float | None = None
    tolerance_pct: float | None = None
    detail: str
    remedy: str | None = None


class SampleChange(Record):
    """Scores are from 0 to 1, and answers are classes."""

    name: str
    base: float
    head: float
    base_answer: int | None = None
    head_answer: int | None = None
    wanted: int | None = None
    has_nan: bool = False


class SampleComparison(Record):
    """What the metric `accuracy` rests on. `changed` has the samples that moved most, worst first.

    Of head's `total` samples, `scored` have a score, and `paired` have one in the base too. `other_inputs` of those are
    not fed alike. The base has `dropped` more. Only the first `emulated` ran on the emulator, if there is one.
    With `emulated_alone` the figures are of those, which fell by more than the whole did.
    """

    metric: str
    truth: Truth
    output: str | None = None
    total: int
    scored: int
    paired: int = 0
    other_inputs: int = 0
    # Those with the same inputs as in the base, and another name or label.
    relabelled: int = 0
    dropped: int = 0
    emulated: int | None = None
    emulated_alone: bool = False
    worse: int = 0
    better: int = 0
    changed: tuple[SampleChange, ...] = ()


class Cause(Record):
    """An operator's part of a change: in time, from traced inferences, or under emulation in instructions.

    `share` is of the end-to-end change. One cause may stand for several `sites` of a kind; `sources` has the largest.
    """

    operator: str
    kind: OperatorKind
    category: Category
    base_ns: float | None = None
    head_ns: float | None = None
    change_ns: float | None = None
    base_instructions: int | None = None
    head_instructions: int | None = None
    # Where the estimated cost decided, as parts of the base's whole cost. `share` is then of the change in that.
    base_cost_pct: float | None = None
    head_cost_pct: float | None = None
    share: float
    base_calls: float
    head_calls: float
    sites: int = 1
    sources: tuple[Source, ...] = ()
    # What the largest site was in the base, where that differs.
    base_operator: str | None = None
    base_inputs: str | None = None
    # Where operators took the place of others, the kinds on each side, costliest first. The figures are of them all.
    replaced: tuple[str, ...] = ()
    replacements: tuple[str, ...] = ()


class OperatorChange(Record):
    """One site of both sides, in the unit of its case's `measure`. None is a side that lacks it."""

    name: str
    base_name: str | None = None
    kind: OperatorKind
    category: Category
    base: float | None = None
    head: float | None = None
    # The delegate call that it is in, on each side.
    base_partition: int | None = None
    head_partition: int | None = None
    source: Source | None = None
    trait: Trait | None = None


class Finding(Record):
    """One that is not `new` holds for the base too, or there is no base: it is advice, and no fault of the change."""

    kind: FindingKind
    new: bool
    detail: str
    remedy: str
    source: Source | None = None
    # What it costs in an inference, in the unit of its case's `measure`, and as a part of the whole.
    cost: float | None = None
    share: float | None = None


class MemoryUse(Record):
    """By owner. Weights count at their size in the file. `rest_bytes` is what those leave of a measured peak."""

    weights_bytes: int
    packed_weights_bytes: int
    plan_bytes: int
    rest_bytes: int | None = None


class Reading(Record):
    """The device after one launch."""

    at_s: float
    hottest_c: float
    discarded: bool = False


class KernelUse(Record):
    """A KleidiAI micro-kernel that executed, and its calls by operator. A `pack` kernel only lays data out."""

    name: str
    isa: str
    role: Literal["compute", "pack"]
    calls: int
    data_types: tuple[str, ...]
    tile: str | None
    variant: KernelVariant | None
    operators: dict[str, int]
    # Of those operators, where it is known.
    sources: dict[str, Source] = Field(default_factory=dict)


class KernelCheck(Record):
    rule: Literal["expect", "level", "lost"]
    outcome: Literal["met", "failed", "unproven"]
    detail: str
    operator: str | None = None
    kernel: str | None = None


class Level(Record):
    """Head at one ISA level. Figures are in the table's unit, and `problem` stands in their place."""

    isa: Isa
    case_id: str
    total: float | None = None
    categories: dict[Category, float] = Field(default_factory=dict)
    operators: dict[str, float] = Field(default_factory=dict)
    bottleneck: Category | None = None
    problem: str | None = None


class Sme2Gain(Record):
    """How many times faster SME2 is estimated to be than Neon, over all of the `profiles`.

    `untouched` is the part of the time with Neon that goes to operators which SME2 does not change. With the others
    free, the speed-up would be `ceiling`.
    """

    profiles: tuple[str, ...]
    speed_up: Range
    categories: dict[Category, Range]
    operators: dict[str, Range]
    untouched: Range
    ceiling: Range | None


class CostComparison(Record):
    """What the metric `estimated_cost` rests on. It `decides` where it overrules the count."""

    changes_pct: dict[str, float]
    decides: bool
    base_work: dict[WorkKind, int]
    head_work: dict[WorkKind, int]


class LevelTable(Record):
    """Cases that differ in their ISA level alone, lowest level first."""

    id: str
    unit: Literal["ns", "instructions"]
    levels: tuple[Level, ...]
    sme2_gain: Sme2Gain | None = None


class CaseFigures(Record):
    """All of a judged case but its sentences. `change_pct` and `interval_pct` are those of `measure`."""

    id: str
    verdict: Verdict
    state: State | None = None
    # What became of it, whatever the gates then said. None in format version 1.
    outcome: Literal["measured", "identical", "placed", "skipped", "failed"] | None = None
    # An estimate is over a gate or a limit, and there was too little data to be sure. That never passes.
    undecided: bool = False
    measure: Literal["latency", "instructions"] = "latency"
    change_pct: float | None = None
    interval_pct: tuple[float, float] | None = None
    detectable_pct: float | None = None
    causes: tuple[Cause, ...] = ()
    # The part of the change that the causes leave, so that all add up to 1. None if no cause was looked for.
    remainder: float | None = None
    no_cause: NoCause | None = None
    # The emulated case whose instruction counts the causes are, where the traces had none to offer.
    causes_from: str | None = None
    operators: tuple[OperatorChange, ...] = ()
    # Head's calls to a delegate.
    partitions: int | None = None
    memory: dict[SideName, MemoryUse] = Field(default_factory=dict)
    # The median of each launch.
    launches_ns: dict[SideName, tuple[float, ...]] = Field(default_factory=dict)
    temperatures: tuple[Reading, ...] = ()
    sustained: dict[SideName, tuple[SustainedRun, ...]] = Field(default_factory=dict)
    exit_code: int = 0
    case: Case
    metrics: tuple[MetricChange, ...] = ()
    # Calls to each operator that run outside the delegate in head and did not in the base.
    new_portable_operators: dict[str, int] = Field(default_factory=dict)
    # All of head's calls outside the delegate.
    portable_operators: dict[str, int] = Field(default_factory=dict)
    # Only for a delegate other than XNNPACK. `lost_delegate` is the title of one that the base used and head does not.
    placement: ComparedPlacement | None = None
    lost_delegate: str | None = None
    untimed: Untimed | None = None
    # The level that head ran at, and what it executed there. Both are None where that could not be observed.
    isa: Isa | None = None
    kernels: tuple[KernelUse, ...] | None = None
    failure: Failure | None = None
    pairing: Pairing = "not-measured"
    launches: int = 0
    confidence_pct: float | None = None
    measuring_s: float = 0
    environment: Environment | None = None
    cpus: tuple[int, ...] = ()
    conditions: ConditionsSummary | None = None
    base_runner: RunnerFacts | None = None
    head_runner: RunnerFacts | None = None
    # In a nightly sweep, the commit that was this case's base.
    reference: str | None = None
    # In a pair, the case that is its base.
    against: str | None = None
    # The kernels that XNNPACK's log named. That does not show that they ran.
    registered: dict[str, int] = Field(default_factory=dict)
    inputs: dict[SideName, tuple[InputFacts, ...]] = Field(default_factory=dict)
    # What the outputs were checked on.
    checked_on: Literal["generated", "example", "samples"] | None = None
    samples: SampleComparison | None = None
    divergence: Divergence | None = None
    # Under emulation: head's time as its profiles estimate it, the two sides' costs, and why there are no outputs.
    estimate_ms: Range | None = None
    cost: CostComparison | None = None
    unchecked: Unchecked | None = None
    # What the exports said.
    warnings: tuple[str, ...] = ()

    def metric(self, name: MetricName) -> MetricChange | None:
        return next((metric for metric in self.metrics if metric.name == name), None)

    @property
    def has_worse_placement(self) -> bool:
        """Whether an operator fell off, a partition split or the delegate was lost, whatever the gates allow."""
        partitions = self.metric("partitions")
        has_split = partitions and partitions.base and partitions.head > partitions.base
        return bool(self.lost_delegate or has_split or (self.placement and self.placement.fallen))

    @property
    def deciding(self) -> MetricChange | None:
        """Its `measure`, or the estimated cost where that has overruled the count."""
        return self.metric("estimated_cost" if self.cost and self.cost.decides else self.measure)


class _Opening(Record):
    """As the last base class, it puts these keys first in the JSON."""

    id: str
    verdict: Verdict
    reason: str


class CaseComparison(CaseFigures, _Opening):
    """`verdict` covers every gate. report/telling.py writes the sentences."""

    # The reason in brief, for a headline. None in format version 1.
    summary: str | None = None
    outputs: tuple[OutputCheck, ...] = ()
    kernel_checks: tuple[KernelCheck, ...] = ()
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()


class Comparison(Document):
    """`verdict` is the gravest of the cases'. `error` is set, and there are no cases, when the run could not start."""

    noun = "comparison"

    verdict: Verdict
    exit_code: int
    report_only: bool = False
    # Devices have yet to answer.
    partial: bool = False
    base: Revision | None = None
    head: Revision | None = None
    cases: tuple[CaseComparison, ...] = ()
    levels: tuple[LevelTable, ...] = ()
    error: Failure | None = None
    reproduce: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @classmethod
    def of_error(cls, error: CiProfError) -> "Comparison":
        return cls(verdict="failed", exit_code=error.exit_code, error=Failure.of(error))
