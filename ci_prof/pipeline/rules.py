"""Whose rule applies to a case. It is the base's, so that a change cannot loosen the check that judges it."""

from dataclasses import dataclass

from ci_prof.config import cases as config_cases
from ci_prof.config.schema import Config
from ci_prof.pipeline import target_specs
from ci_prof.pipeline.options import Options
from ci_prof.records.artifacts import Procedure
from ci_prof.records.cases import Case, Gates
from ci_prof.records.plan import Measuring, TargetSpec
from ci_prof.targets import kind_of

AUTO_BUDGET_S = 20


@dataclass(frozen=True)
class CaseRules:
    """`edited` is whether head's own gates differ from those that apply."""

    target: TargetSpec
    gates: Gates
    measuring: Measuring
    edited: bool


@dataclass(frozen=True)
class Rules:
    """`judge` is the base's config, or head's where there is none. `lab` is the one that says what the targets are."""

    judge: Config
    head: Config
    lab: Config
    options: Options

    def of(self, case: Case, *, is_new: bool, formerly: Case | None) -> CaseRules:
        """A model that `is_new` brings its own rules. `formerly` is the case under the id that the judge knows.

        Head's word counts in five things that can only make a case fail or be run: a new expected kernel, a first
        rule for accuracy, a first `sustained`, a higher `timeout`, and a higher `max-time` or `max-model`.
        """
        owner, target = self.head if is_new else self.judge, self.target(case.target)
        gates, written = (
            self.options.gates(config_cases.gates_of(case, config, known_as), emulated=kind_of(target).emulated)
            for config, known_as in ((owner, formerly), (self.head, None))
        )
        # A new expectation applies at once, or one that is not met would fail every change after this one.
        gates = gates.replace(expect=tuple(dict.fromkeys((*gates.expect, *written.expect))))
        # So does a first rule for accuracy, but for its limit. A look at the kernels needs none.
        first_rule = written.accuracy and written.accuracy.replace(limit=None)
        gates = gates.replace(accuracy=(gates.accuracy or first_rule) if self.options.timed else None)
        written = written if self.options.timed else written.replace(accuracy=None)
        measure = owner.measure.model_copy(update={"timeout": self.head.measure.timeout})
        measuring = self.options.measuring(measure, AUTO_BUDGET_S, target)
        measuring = measuring.replace(sustained_s=self._sustained_s(case, owner) or self._sustained_s(case, self.head))
        runner = owner.runners.get((formerly or case).runner or "")
        if runner.mode == "xnntrace" if runner else self.head.logs_kernels(case.runner):
            measuring = measuring.replace(timed=False, logs_kernels=True)
        elif case.runner and owner is not self.head:
            measuring = measuring.replace(
                counts=Procedure(runs=runner.runs, warmup=runner.warmup) if runner else Procedure()
            )
        edited = gates.replace(expect=()) != written.replace(expect=()) or set(gates.expect) != set(written.expect)
        return CaseRules(target, gates, measuring, edited)

    def target(self, name: str) -> TargetSpec:
        known = name in self.lab.targets | target_specs.BUILT_IN
        spec = target_specs.spec(name, self.lab, self.options) if known else TargetSpec()
        # A change that lists a built-in target for the first time may not lower its limits either.
        if (former := (target_specs.BUILT_IN | self.judge.targets).get(name)) is None:
            return spec
        if self._is_reached_otherwise(name):
            reached = target_specs.spec(name, self.judge, self.options)
            spec = spec.replace(
                access=reached.access, rental=reached.rental, serial=reached.serial, remote=reached.remote
            )
        limits = spec.max_model_bytes, former.max_model
        required = former.required if name in self.judge.targets else spec.required
        return spec.replace(
            required=required or self._chooses_other_devices(name),
            max_time_s=spec.max_time_s and max(spec.max_time_s, former.max_time),
            max_model_bytes=None if None in limits else max(filter(None, limits), default=0),
        )

    def notes(self, gates_edited: bool) -> list[str]:
        """Which of head's edits do not apply yet, and which apply though they change what is checked."""
        notes = []
        if gates_edited or self._judging(self.judge) != self._judging(self.head):
            notes.append(
                "This change edits the gates, the budget or the policy. The base's rules apply until it is merged."
            )
        for name in sorted(self.head.targets.keys() & self.judge.targets.keys()):
            if (was := self.judge.targets[name].kind) != (new := self.head.targets[name].kind):
                notes.append(
                    f"This change turns the target {name} from {was} into {new}, and is checked on the new kind."
                )
            elif self._is_reached_otherwise(name):
                notes.append(
                    f"This change edits how the target {name} is reached. The base's commands, hosts and secrets "
                    "apply until it is merged."
                )
            if not self.judge.targets[name].required and self._chooses_other_devices(name):
                notes.append(f"This change edits which devices the target {name} uses, so it is required this once.")
        for name in sorted(self.head.targets):
            if self.head.targets[name].acquire and not self._is_known(name):
                notes.append(f"The target {name} is new, so this change's own `acquire` and `release` apply to it.")
        return notes

    def _sustained_s(self, case: Case, config: Config) -> float | None:
        model = config.models.get(case.model)
        return config.suite(self.options.suite).sustained or (model.sustained if model else None)

    def _is_known(self, name: str) -> bool:
        was, new = self.judge.targets.get(name), self.lab.targets.get(name)
        return bool(was and new and was.kind == new.kind)

    def _is_reached_otherwise(self, name: str) -> bool:
        """Whether head edits what commands are run, or where a secret goes. A host that takes none may move at once."""
        if not self._is_known(name):
            return False
        was, new = (target_specs.spec(name, config, self.options) for config in (self.judge, self.lab))
        is_guarded = any(each.rental or each.secrets for each in (was, new))
        return is_guarded and (was.access, was.rental) != (new.access, new.rental)

    def _chooses_other_devices(self, name: str) -> bool:
        """A target that is not required passes with no device, so such an edit must show that it finds one."""
        if not self._is_known(name):
            return False
        was, new = (target_specs.spec(name, config, self.options) for config in (self.judge, self.lab))
        has_moved = (was.access, was.serial, was.remote) != (new.access, new.serial, new.remote)
        return was.match != new.match or (has_moved and not self._is_reached_otherwise(name))

    def _judging(self, config: Config) -> tuple[object, ...]:
        shared = (config.runners[name] for name in sorted(self.head.runners.keys() & self.judge.runners.keys()))
        runners = [(runner.runs, runner.warmup, runner.mode) for runner in shared]
        return self.options.policy(config), config.measure.budget, runners
