"""Why a case got its verdict, and what else a reader should know of it. report/sentences.py words each."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from ci_prof.compare.judged import KernelVerdict, OutputVerdict, Statement
from ci_prof.records.artifacts import InputFacts
from ci_prof.records.base import Failure
from ci_prof.records.cases import Acceptance, Case, State, Verdict
from ci_prof.records.comparison import MetricChange
from ci_prof.records.results import Baseline, Skip

PlainKind = Literal[
    "failed-gates", "failed-gates-as-in-base", "unproven", "registered", "exact-gates-passed",
    "identical", "identical-unmeasured", "identical-to-baseline", "added", "removed", "no-baseline", "other-runtime",
    "outputs-unseen", "outputs-of-other-inputs", "outputs-not-stored",
    "no-samples", "no-truth", "stock-runner", "own-function", "samples-dropped", "samples-relabelled",
    "poor-score", "other-score", "too-slow", "arithmetic-left-out",
    "placed", "placed-alone", "placed-as-in-base", "placed-better", "placed-worse", "no-longer-timed",
    "placement-refused",
    "not-sustained",
]  # fmt: skip
Difference = Literal["prompt", "device", "tuning", "method", "os", "build", "runner", "untimed"]


class Decision(NamedTuple):
    verdict: Verdict
    state: State | None
    reason: Statement


@dataclass(frozen=True)
class Plain(Statement):
    """The case's own figures say the rest."""

    kind: PlainKind


@dataclass(frozen=True)
class OfMetric(Statement):
    kind: Literal["changed", "within", "counted", "unclear", "undecided", "ungated-rise", "few-samples"]
    change: MetricChange


@dataclass(frozen=True)
class OfFailure(Statement):
    kind: Literal["head", "optional-target", "base", "baseline"]
    failure: Failure


@dataclass(frozen=True)
class OfSkip(Statement):
    skip: Skip


@dataclass(frozen=True)
class ShortBudget(Statement):
    latency: MetricChange
    least_launches: int


@dataclass(frozen=True)
class ShortHistory(Statement):
    latency: MetricChange
    jobs_missing: int


@dataclass(frozen=True)
class OtherInputs(Statement):
    base: InputFacts
    head: InputFacts


@dataclass(frozen=True)
class OtherEnvironment(Statement):
    what: Difference
    baseline: Baseline


@dataclass(frozen=True)
class Replaced(Statement):
    former: Case


@dataclass(frozen=True)
class Overtime(Statement):
    seconds: float


@dataclass(frozen=True)
class Accepted(Statement):
    """`beyond` is what the acceptance does not cover."""

    acceptance: Acceptance
    beyond: MetricChange | OutputVerdict | KernelVerdict | None = None


@dataclass(frozen=True)
class Outranked(Statement):
    """What would have been the reason, but for a graver one."""

    reason: Statement
    was_measured: bool = True
