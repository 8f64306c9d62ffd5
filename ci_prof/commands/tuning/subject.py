"""The model that is tuned: its case, and what a recipe makes of its section, its planned cases and its config lines."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml.comments import CommentedSeq

from ci_prof.commands.named_model import NamedModel
from ci_prof.compare.verdict.design import design
from ci_prof.config import cases as config_cases
from ci_prof.config import gates as config_gates
from ci_prof.config import yaml_file
from ci_prof.config.accuracy import AccuracySection, checked_metric, is_function
from ci_prof.config.models import ModelSection
from ci_prof.errors import InputError
from ci_prof.pipeline import planning, selection
from ci_prof.pipeline.options import Options
from ci_prof.pipeline.projects import Project
from ci_prof.records.cases import CPU_BACKENDS, AccuracyRule, Case, Gates, Precision
from ci_prof.records.metrics import DEFAULT_GATES
from ci_prof.records.plan import Plan, PlannedCase
from ci_prof.records.tuning import ORIGINAL, Recipe
from ci_prof.targets import kind_of

# They are a case's, and the other keys of a recipe are the section's.
_OF_THE_CASE = {"precision", "threads"}


@dataclass(frozen=True)
class Wishes:
    """What the flags of `tune` ask for. `precisions` is None for the usual ones, and empty for the original's alone."""

    time_s: float
    precisions: tuple[Precision, ...] | None = None
    threads: tuple[int, ...] = ()
    samples: str | None = None
    accuracy: str | None = None
    calibration: str | None = None
    max_loss_points: float | None = None


@dataclass(frozen=True)
class TunedModel:
    """The first case of `plan` is the one that is tuned. The rest are its other phases, which share its export."""

    named: NamedModel
    plan: Plan
    wishes: Wishes
    # The keys that the config lacks: those that the flags gave, and all of a model that no config lists.
    unwritten: Mapping[str, Any]
    other_cases: tuple[str, ...]

    @property
    def section(self) -> ModelSection:
        return self.named.section

    @property
    def case(self) -> Case:
        return self.plan.cases[0].case

    @property
    def is_emulated(self) -> bool:
        return kind_of(self.plan.cases[0].target).emulated

    @property
    def recipe(self) -> Recipe:
        own = self.section.model_dump(include=Recipe.model_fields.keys() - _OF_THE_CASE)
        return Recipe(**own, **self.case.model_dump(include=_OF_THE_CASE))

    def project_with(self, recipes: Mapping[str, Recipe]) -> Project:
        """Its config has a model for each recipe, under that name."""
        project = self.named.project
        models = {
            name: self.section.model_copy(update=recipe.model_dump(exclude=_OF_THE_CASE))
            for name, recipe in recipes.items()
        }
        return dataclasses.replace(project, config=project.config.model_copy(update={"models": models}))

    def against_original(self, name: str, recipe: Recipe) -> list[PlannedCase]:
        """The case that is tuned, under the id `name`, and then the other phases."""
        pairs = []
        for planned in self.plan.cases:
            suffix = "" if planned is self.plan.cases[0] else f".{planned.case.phase}"
            case = planned.case.replace(precision=recipe.precision, threads=recipe.threads)
            gates = self._gates(config_cases.with_id(case))
            pairs.append(
                planned.replace(
                    case=case.replace(id=name + suffix, model=name),
                    base_case=planned.case.replace(id=ORIGINAL + suffix, model=ORIGINAL),
                    pair=True,
                    sides=("base", "head"),
                    gates=gates,
                    design=design(self.plan.policy.false_alarm_pct, 1, gates),
                    measuring=planned.measuring.replace(computing="to-compare"),
                    twins=(),
                )
            )
        return pairs

    def _gates(self, case: Case) -> Gates:
        """The config's on outputs and accuracy, which cannot be off here. Of the rest, only speed is judged."""
        own = config_cases.gates_of(case, self.named.project.config)
        rule, loss = own.accuracy, self.wishes.max_loss_points
        if rule and loss is not None:
            rule = rule.replace(fall=loss, fall_from_base=loss)
        elif rule and rule.fall is None:
            rule = AccuracyRule(metric=rule.metric, output=rule.output, limit=rule.limit)
        tolerance = own.output_tolerance_pct
        return Gates(
            metrics={name: DEFAULT_GATES[name] for name in ("latency", "instructions")},
            output_tolerance_pct=config_gates.DEFAULT_TOLERANCE_PCT[case.precision] if tolerance is None else tolerance,
            lost_kernels=False,
            accuracy=rule,
        )

    def config_lines(self, recipe: Recipe) -> str:
        before = self.recipe.model_dump(mode="json")
        changed = {key: value for key, value in recipe.model_dump(mode="json").items() if value != before[key]}
        if "rewrites" in changed:
            changed["rewrites"] = CommentedSeq(changed["rewrites"])
            changed["rewrites"].fa.set_flow_style()
        return yaml_file.dump({"models": {self.named.name: {**self.unwritten, **changed}}})


def choose(named: NamedModel, wishes: Wishes, options: Options) -> TunedModel:
    """The first case on the CPU, or a language model's decode. Only our own runner gives outputs to check."""
    unwritten = {} if named.is_in_config else _own_keys(named)
    unwritten |= _sample_keys(named, wishes)
    keys: dict[str, Any] = {key: unwritten[key] for key in ("samples", "calibration") if key in unwritten}
    if wishes.accuracy:
        keys["accuracy"] = AccuracySection(metric=wishes.accuracy)
    section = named.section.model_copy(update={**keys, "runners": (), "sustained": None})
    config = named.project.config.model_copy(update={"models": {named.name: section}})
    project = dataclasses.replace(named.project, config=config)

    every = selection.cases_of(config, dataclasses.replace(options, only=()))
    chosen = config_cases.select(config_cases.select(every, named.only), options.only)
    chosen = [case for case in chosen if case.backend in CPU_BACKENDS] or chosen
    main = next((case for case in chosen if case.phase == "decode"), chosen[0])
    phases = [case for case in every if case != main and case.phase and _without_phase(case) == _without_phase(main)]
    ids = [case.id for case in (main, *phases)]
    plan = planning.make_plan(project, None, options, planning.Review(ids, project))
    plan = plan.replace(cases=tuple(sorted(plan.cases, key=lambda planned: ids.index(planned.case.id))))
    others = tuple(case.id for case in every if case.id not in ids)
    return TunedModel(dataclasses.replace(named, project=project), plan, wishes, unwritten, others)


def _without_phase(case: Case) -> dict[str, Any]:
    return case.model_dump(exclude={"id", "phase", "tokens", "method"})


def _own_keys(named: NamedModel) -> dict[str, Any]:
    section = named.section
    keys = section.model_dump(mode="json", exclude_defaults=True)
    for key in keys.keys() & {section.runtime.key, "huggingface", "inputs", "data"}:
        written: str | Sequence[str] = keys[key]
        keys[key] = _relative(written, named) if isinstance(written, str) else [_relative(w, named) for w in written]
    return keys


def _sample_keys(named: NamedModel, wishes: Wishes) -> dict[str, str]:
    section = named.section
    if bool(wishes.samples or section.samples) != bool(wishes.accuracy or section.accuracy):
        raise InputError("--samples and --accuracy go together, as in `--samples FOLDER --accuracy top1`. Give both.")
    if wishes.max_loss_points is not None and not (wishes.samples or section.samples):
        raise InputError("--max-loss is about the score on samples, and there are none. Give --samples and --accuracy.")
    if wishes.calibration and not section.exported_by_us:
        raise InputError("--calibration is for a model that ci_prof exports. Leave it out.")
    if wishes.samples and section.scenario:
        raise InputError("A sample is one call, and this model's `scenario` makes several. Leave out --samples.")
    keys = {}
    for key, written in (("samples", wishes.samples), ("calibration", wishes.calibration)):
        if written and not (is_function(written) or Path(written).is_dir()):
            raise InputError(f"--{key} {written} is no folder. Name one of .npz files, or a module:function.")
        if written:
            keys[key] = written if is_function(written) else _relative(str(Path(written).resolve()), named)
    try:
        return keys | ({"accuracy": checked_metric(wishes.accuracy)} if wishes.accuracy else {})
    except ValueError as error:
        raise InputError(f"--accuracy: {error}") from None


def _relative(written: str, named: NamedModel) -> str:
    """As a config would have it."""
    folder = named.project.config_file.parent
    return str(Path(written).relative_to(folder)) if Path(written).is_relative_to(folder) else written
