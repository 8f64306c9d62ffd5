"""The plan: every decision that is made before measuring, so that shards need not see each other."""

from typing import Literal

from pydantic import AwareDatetime, Field, PositiveFloat, PositiveInt

from ci_prof.records.base import Document, Record
from ci_prof.records.cases import Case, Gates, Revision, SideName, State, Verdict
from ci_prof.records.results import Baseline

PairingChoice = Literal["auto", "lockstep", "process-pairs"]


class Policy(Record):
    """What fails the check. Regressed and failed cases always do, unless it is `report_only`."""

    fail_on: tuple[Verdict | State, ...]
    report_only: bool
    false_alarm_pct: PositiveFloat


class Design(Record):
    """A case's part of the false-alarm rate.

    `alpha` is the error rate of one metric. Paired measuring divides it again among its looks at the data: one after
    each number of launches in `looks`, where the last is the most launches, or comes early when the budget ends.
    """

    alpha: float = Field(gt=0, lt=1)
    looks: tuple[PositiveInt, ...] = Field(min_length=1)

    @property
    def look_alpha(self) -> float:
        return self.alpha / len(self.looks)

    @property
    def least_launches(self) -> int:
        return self.looks[0]


class Measuring(Record):
    """A budget that `stretches` grows to fit a model that is too slow for it."""

    budget_s: PositiveFloat
    stretches: bool
    timeout_s: PositiveFloat
    pairing: PairingChoice


class TargetSpec(Record):
    kind: Literal["local"] = "local"
    runs_on: tuple[str, ...] = ()


class PlannedCase(Record):
    case: Case
    sides: tuple[SideName, ...]
    target: TargetSpec
    gates: Gates
    design: Design
    measuring: Measuring
    # Stored baselines, oldest first, for a plan that has no base to measure.
    history: tuple[Baseline, ...] = ()
    # The plan has a base, and the base lacks this case.
    added: bool = False


class Plan(Document):
    noun = "plan"

    created_at: AwareDatetime
    base: Revision | None
    head: Revision
    policy: Policy
    skip_identical: bool
    cases: tuple[PlannedCase, ...] = Field(min_length=1)
    # The arguments of the command that repeats this run, and apart from them its --only patterns.
    reproduce: tuple[str, ...]
    only: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
