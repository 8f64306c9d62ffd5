"""What `ci_prof tune` tried, and what came of each candidate."""

from typing import Literal

from pydantic import Field, PositiveInt

from ci_prof.records.artifacts import InputFacts, RunnerFacts
from ci_prof.records.base import Document, Failure, Record
from ci_prof.records.cases import Case, Precision, Verdict
from ci_prof.records.comparison import MetricChange
from ci_prof.records.results import Environment

TUNING_FILE = "tuning.json"
ORIGINAL = "original"

Dimension = Literal["rewrites", "memory-format", "session", "precisions", "kept-layers", "threads"]
WhyUntried = Literal[
    "ready-file", "no-session", "no-picture", "already-set", "same-precision", "no-samples", "emulated", "one-core",
    "no-other-count", "few-convolutions", "out-of-time",
]  # fmt: skip


class Recipe(Record):
    """The values of a model's keys that a tuning may change."""

    rewrites: tuple[str, ...] = ()
    memory_format: str | None = None
    precision: Precision = "fp32"
    keep_fp32: tuple[str, ...] = ()
    session: dict[str, str] = Field(default_factory=dict)
    threads: PositiveInt = 1


class Fidelity(Record):
    """Whether a candidate is still right.

    `kept` is shown by the samples. `same-outputs` is a change that leaves the arithmetic alone, and whose outputs
    agree. `unproven` has samples that cannot tell, and `unchecked` has none that were scored.
    """

    state: Literal["original", "kept", "same-outputs", "unproven", "unchecked", "lost", "wrong-outputs"]
    # How far its outputs are from the original's, on the input that is timed.
    output_error_pct: float | None = None
    score: MetricChange | None = None
    samples: int = 0
    # What the gate on outputs said, where it failed.
    detail: str | None = None

    @property
    def is_enough(self) -> bool:
        return self.state in ("original", "kept", "same-outputs")


class Candidate(Record):
    """The change is against the original: in latency, or under emulation in instructions."""

    name: str
    change_pct: float | None = None
    interval_pct: tuple[float, float] | None = None
    # True only where that has been shown.
    accurate: bool = False
    # No other candidate is as good in speed, size, memory and accuracy, and better in one of them.
    unbeaten: bool = False
    speed: Verdict | None = None
    latency_ns: float | None = None
    instructions: float | None = None
    cost: MetricChange | None = None
    size_bytes: float | None = None
    # The runner's peak, or under emulation the planned memory.
    memory_bytes: float | None = None
    accuracy: Fidelity | None = None
    recipe: Recipe
    # Set where the change is that of a second measurement.
    first_change_pct: float | None = None
    # The winner's change in the model's other phases.
    phases: dict[str, MetricChange] = Field(default_factory=dict)
    # The earlier candidate that this one turned out to be, byte for byte.
    same_as: str | None = None
    failure: Failure | None = None

    @property
    def ratio(self) -> float:
        """What it takes, as a part of what the original takes. Counted work is weighed by its estimated cost."""
        return 1 + ((self.cost.change_pct if self.cost else self.change_pct) or 0) / 100


class TuningResult(Document):
    """`best` is the original unless the `outcome` is `faster`. The original is the first of the candidates."""

    noun = "tuning"

    best: str
    # With `unconfirmed`, the time ran out before the leader could be measured again.
    outcome: Literal["faster", "nothing-faster", "unconfirmed"]
    model: str
    measure: Literal["latency", "instructions"]
    candidates: tuple[Candidate, ...] = Field(min_length=1)
    # YAML, to be merged into the config if the model `is_in_config`, and else to be added to one.
    config_lines: str | None = None
    is_in_config: bool = False
    untried: dict[Dimension, WhyUntried] = Field(default_factory=dict)
    out_of_time: bool = False
    case: Case
    # The model's cases that were not measured.
    other_cases: tuple[str, ...] = ()
    inputs: tuple[InputFacts, ...] = ()
    checked_on: Literal["generated", "example", "samples"] | None = None
    has_calibration: bool = False
    environment: Environment | None = None
    runner: RunnerFacts | None = None
    time_s: float
    took_s: float
    # How many candidates kept the measurement of an earlier run.
    resumed: int = 0
    notes: tuple[str, ...] = ()
    reproduce: tuple[str, ...] = ()

    @property
    def original(self) -> Candidate:
        return self.candidates[0]

    @property
    def winner(self) -> Candidate | None:
        return next((each for each in self.candidates[1:] if each.name == self.best), None)
