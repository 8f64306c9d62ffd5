"""The two sides of a case that ran, and what of them compares."""

from dataclasses import dataclass
from functools import cached_property

from ci_prof.compare.verdict import (
    accuracy,
    against_baselines,
    inputs,
)
from ci_prof.records.artifacts import InputFacts
from ci_prof.records.cases import Evidence, Gates
from ci_prof.records.plan import PlannedCase
from ci_prof.records.results import CaseResult, SideResult, same_work
from ci_prof.targets import kind_of


@dataclass(frozen=True)
class ComparedSides:
    planned: PlannedCase
    result: CaseResult
    head: SideResult

    @property
    def base(self) -> SideResult | None:
        """The measured one, or else the newest baseline's."""
        return self.result.base or self.planned.stored_base

    @cached_property
    def history(self) -> against_baselines.History | None:
        """The stored jobs, where they are the base and compare with head."""
        is_stored = self.base and not self.result.base
        return against_baselines.comparable(self.planned, self.head, self.result.environment) if is_stored else None

    @property
    def run_base(self) -> SideResult | None:
        """The base that ran as head did, so that their counts and operators compare."""
        if self.other_runtime:
            return None
        return self.result.base or (self.history.newest if self.history else None)

    @property
    def other_runtime(self) -> bool:
        """One runtime's instructions and kernels say nothing of another's."""
        return bool(
            kind_of(self.planned.target).emulated and self.base and self.base.model.runtime != self.head.model.runtime
        )

    @cached_property
    def other_inputs(self) -> tuple[InputFacts, InputFacts] | None:
        return inputs.unchosen_difference(self.base.model.inputs, self.head.model.inputs) if self.base else None

    @cached_property
    def scored(self) -> accuracy.Judged | None:
        if not (self.head.scores and (rule := self.planned.gates.accuracy)):
            return None
        evidence: Evidence = "paired" if self.result.base else "stored"
        return accuracy.judge(self.base, self.head.scores, rule, self.planned.design.alpha("accuracy"), evidence)

    @property
    def drops_samples(self) -> bool:
        """A change that alters the model may not take away the samples that would show how."""
        has_fewer = self.scored.samples.dropped > 0 if self.scored else not self.head.model.samples_digest
        return has_fewer and self._needs_bases_samples

    @property
    def relabels_stored_samples(self) -> bool:
        """Nor may it relabel them where the base is stored, since only head's own labels are there to score it by."""
        own = self.scored.samples if self.scored and not self.result.base else None
        return bool(own and own.relabelled and own.truth == "labels") and self._needs_bases_samples

    @property
    def _needs_bases_samples(self) -> bool:
        """A stored base's runner may differ by the machine that built it, so there only the model counts."""
        base, rule = self.base, self.planned.gates.accuracy
        if not (base and base.model.samples_digest and rule and rule.fall is not None) or self.planned.pair:
            return False
        has_other_runner = bool(self.result.base) and base.runner.digest != self.head.runner.digest
        return has_other_runner or base.model.digest != self.head.model.digest

    @property
    def identical(self) -> bool:
        """Against a stored job of the very same files, any change in time is the machine's, not the code's."""
        return bool(self.base and self.history and same_work(self.base, self.head) and self.planned.runs_alike)

    @property
    def gates(self) -> Gates:
        """Those for times and counts. Only limits apply where a difference is not the change's doing."""
        return self.planned.gates.limits_only() if self.identical or self.other_inputs else self.planned.gates
