"""Comparisons that need no config: of two model files, or of the heads of two run folders."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from ci_prof import baselines, files, progress, runtimes
from ci_prof.compare.verdict.design import design
from ci_prof.config import cases as config_cases
from ci_prof.config import gates as config_gates
from ci_prof.config.accuracy import checked_metric
from ci_prof.config.schema import MeasureSection, PolicyKeys
from ci_prof.errors import InputError
from ci_prof.exports import placing
from ci_prof.models.artifact import ModelFiles
from ci_prof.models.uses import Use
from ci_prof.pipeline import (
    building,
    check,
    own_functions,
    pairs,
    planning,
    reporting,
    runner_origins,
    selection,
    target_specs,
)
from ci_prof.pipeline.options import Options
from ci_prof.pipeline.runner_origins import Chooser
from ci_prof.records.artifacts import ARTIFACT_FILE, ModelArtifact, SideFiles, Sides
from ci_prof.records.cases import AccuracyRule, Case, Gates, Revision, SideName
from ci_prof.records.comparison import Comparison
from ci_prof.records.plan import Plan, PlannedCase, TargetSpec
from ci_prof.records.results import now
from ci_prof.records.run_folder import RESULT_FILE, RunFolder
from ci_prof.runtimes.protocol import Runtime
from ci_prof.targets import kind_of

# Shorter than a check's, since somebody is waiting for it.
AUTO_BUDGET_S = 5


class _Chosen(NamedTuple):
    case: Case
    gates: Gates
    sides: tuple[SideName, ...]
    target: TargetSpec


@dataclass(frozen=True)
class FileOptions:
    """What a config would say about two model files."""

    method: str = "forward"
    inputs: Sequence[Path] = ()
    base_data: Sequence[Path] = ()
    head_data: Sequence[Path] = ()
    # What the flag of each runtime names.
    releases: Mapping[str, str] = field(default_factory=dict)
    dims: Mapping[str, int] = field(default_factory=dict)
    tolerance_pct: float | None = None
    samples: Path | None = None
    accuracy: str | None = None
    backend: str | None = None

    @property
    def files(self) -> tuple[Path, ...]:
        return (*self.inputs, *self.base_data, *self.head_data)

    def arguments(self, head_data_flag: str = "--head-data") -> tuple[str, ...]:
        flags: dict[str, Sequence[object]] = {
            "--method": [self.method] if self.method != "forward" else [],
            "--input": self.inputs,
            "--base-data": self.base_data,
            head_data_flag: self.head_data,
            **{f"--{name}": [release] for name, release in self.releases.items()},
            "--dim": [f"{name}={size}" for name, size in self.dims.items()],
            "--samples": [self.samples] if self.samples else [],
            "--accuracy": [self.accuracy] if self.accuracy else [],
            "--backend": [self.backend] if self.backend else [],
            "--same-outputs": [] if self.tolerance_pct is None else [f"{self.tolerance_pct:g}"],
        }
        return tuple(word for flag, values in flags.items() for value in values for word in (flag, str(value)))


def compare_files(base: Path, head: Path, about: FileOptions, options: Options, folder: RunFolder) -> Comparison:
    prepare_files(base, head, about, options, folder)
    with own_functions.of_this_folder() as own_function:
        return check.measure_and_report(folder, own_function=own_function)


def prepare_files(
    base: Path | None,
    head: Path,
    about: FileOptions,
    options: Options,
    folder: RunFolder,
    target: TargetSpec | None = None,
) -> None:
    """Fills the run folder as `export` and `build` would. `target` takes the place of the one that `options` name."""
    options = replace(options, target=target.kind if target else target_specs.chosen(options, None))
    given: dict[SideName, tuple[Path, Sequence[Path]]] = {"base": (base, about.base_data)} if base else {}
    given["head"] = head, about.head_data
    target = options.device_for(target or target_specs.spec(options.target or "local", None, options))
    runtime_of = {name: runtimes.of_file(path) for name, (path, _) in given.items()}
    for name, (path, _) in given.items():
        runtime_of[name].check_readable(path, about.method)
    _refuse_unused_flags(about, runtime_of.values())
    for path in about.files:
        files.checked_size(path, "file")
    gates = _gates_of_files(about)
    chosen = [_Chosen(case, gates, tuple(given), target) for case in _cases_of_file(head, about, options, target)]
    plan = _plan(base, head, chosen, options, about.arguments("--head-data" if base else "--data"))
    if base and runtime_of["base"] is not runtime_of["head"]:
        plan = plan.replace(cases=tuple(_across_runtimes(planned, base, plan) for planned in plan.cases))
    chooser = Chooser.of_flags(
        {name: runtimes.named(name).section.of_flag(text) for name, text in about.releases.items()}
    )
    built = {
        name: runner_origins.build(runtime, chooser.origin(runtime, target), target)
        for name, runtime in runtime_of.items()
    }
    folder.start()

    def place(path: Path, data: Sequence[Path]) -> SideFiles:
        beside = [candidate for candidate in [path.parent / f"{path.stem}.ptd"] if candidate.is_file()]
        model = ModelFiles(path, str(path), data or beside, about.inputs, sizes=about.dims, samples=about.samples)
        model = replace(model, backend=plan.cases[0].case.backend)
        name = placing.place(runtimes.of_file(path), model, Use(about.method), folder.models)
        artifact = ModelArtifact.load(folder.models / name / ARTIFACT_FILE)
        for note in artifact.notes:
            progress.warn(f"{path}: {note}")
        return SideFiles(model=name, backends=artifact.facts.backends)

    models = {name: place(*own) for name, own in given.items()}
    plan = plan.replace(
        notes=(*plan.notes, *_unequal_inputs([folder.models / str(each.model) for each in models.values()]))
    )
    own = {name: models[name].replace(runner=building.add_bundle(built[name], folder).name) for name in given}
    own = {name: building.with_backends(side, runtime_of[name].name, folder) for name, side in own.items()}
    sides = {each.case.id: own for each in plan.cases}
    plan.save(folder.plan_file)
    Sides(cases=sides).save(folder.sides_file)


def _refuse_unused_flags(about: FileOptions, used: Collection[Runtime]) -> None:
    if bool(about.samples) != bool(about.accuracy):
        raise InputError("--samples and --accuracy go together, as in `--samples FOLDER --accuracy top1`. Give both.")
    if about.dims and not any("args" in each.file_keys for each in used):
        takers = " or ".join(f".{each.key}" for each in runtimes.RUNTIMES.values() if "args" in each.file_keys)
        raise InputError(f"--dim is for {takers} files. Leave it out.")
    for runtime in used:
        if about.backend and (refusal := runtime.why_not_on(about.backend)):
            raise InputError(refusal)
    for runtime in map(runtimes.named, about.releases):
        if runtime not in (*used, runtimes.DEFAULT):
            raise InputError(f"--{runtime.name} is for .{runtime.key} files. Leave it out.")


def _unequal_inputs(models: Sequence[Path]) -> list[str]:
    inputs = (ModelArtifact.load(model / ARTIFACT_FILE).facts.inputs for model in models)
    shapes = dict.fromkeys(", ".join(str(list(value.shape)) for value in own) for own in inputs)
    note = f"The sides do different work, on inputs of {' against '.join(shapes)}. See --dim and --input."
    return [note] if len(shapes) > 1 else []


def _across_runtimes(planned: PlannedCase, base: Path, plan: Plan) -> PlannedCase:
    if kind_of(planned.target).emulated:
        raise InputError(
            "Two runtimes' instruction counts do not compare. Use `ci_prof kernels` on each, or a real target."
        )
    other = planned.case.replace(model=base.name, runtime=runtimes.of_file(base).name)
    gates = pairs.gates_for(planned.gates).replace(
        base_outputs=planned.gates.base_outputs, accuracy=planned.gates.accuracy
    )
    own = design(plan.policy.false_alarm_pct, len(plan.cases), gates)
    return planned.replace(base_case=config_cases.with_id(other), pair=True, gates=gates, design=own)


def _gates_of_files(about: FileOptions) -> Gates:
    """Two files may well be two different models, so their outputs must match only on request."""
    try:
        accuracy = AccuracyRule(metric=checked_metric(about.accuracy)) if about.accuracy else None
    except ValueError as error:
        raise InputError(f"--accuracy: {error}") from None
    gates = config_gates.resolve([], Case(id="_", model="_"), accuracy)
    if about.tolerance_pct is None:
        return gates.replace(base_outputs="off")
    return gates.replace(output_tolerance_pct=about.tolerance_pct, base_outputs="always")


def _cases_of_file(head: Path, about: FileOptions, options: Options, target: TargetSpec) -> list[Case]:
    blank = Case(id="_", model=head.stem, method=about.method, target=options.target or "local")
    blank = blank.replace(runtime=runtimes.of_file(head).name, backend=about.backend or blank.backend)
    blank = blank if kind_of(target).emulated else blank.replace(cores=options.cores)
    cases = [
        config_cases.with_id(blank.replace(isa=None if isa == "native" else isa, threads=count))
        for isa in dict.fromkeys(options.isa or ("native",))
        for count in dict.fromkeys((1,) if kind_of(target).emulated else options.threads or (1,))
    ]
    return config_cases.select(cases, options.only)


def compare_runs(base: RunFolder, head: RunFolder, options: Options, folder: RunFolder) -> Comparison:
    """Measures the two runs' heads against each other, here and now."""
    plan = _plan_of_runs(base, head, options, ())
    runs: dict[SideName, RunFolder] = {"base": base, "head": head}
    exported = {name: run.sides().cases for name, run in runs.items()}
    folder.start()
    sides = {
        planned.case.id: {
            name: _borrow(exported[name][planned.case.id]["head"], runs[name], folder) for name in planned.sides
        }
        for planned in plan.cases
    }
    plan.save(folder.plan_file)
    Sides(cases=sides).save(folder.sides_file)
    return check.measure_and_report(folder)


def compare_recorded(base: RunFolder, head: RunFolder, options: Options, folder: RunFolder) -> Comparison:
    """Measures nothing: the base run serves as the one stored baseline of the head run."""
    plan, base_plan = _plan_of_runs(base, head, options, ("--recorded",)), base.plan()
    folder.start()
    cases = []
    for planned in plan.cases:
        case_id = planned.case.id
        baseline = baselines.from_result(base_plan, base.result(case_id))
        cases.append(planned.replace(history=(baseline,) if baseline else ()))
        if result := head.result(case_id):
            alone = result.replace(base=None, base_failure=None, base_agreement=None, divergence=None)
            alone.save(folder.cases / case_id / RESULT_FILE)
    plan.replace(cases=tuple(cases)).save(folder.plan_file)
    return reporting.report(folder)


def _plan_of_runs(base: RunFolder, head: RunFolder, options: Options, arguments: tuple[str, ...]) -> Plan:
    runs: dict[SideName, RunFolder] = {"base": base, "head": head}
    had = {name: {p.case.id: p for p in run.plan().cases if "head" in p.sides} for name, run in runs.items()}
    if not had["base"].keys() & had["head"].keys():
        raise InputError(
            f"{base.path} and {head.path} have no case in common. Compare two of the model files under their models/."
        )
    known = had["head"] | had["base"]
    chosen = selection.select(head.plan().replace(cases=tuple(known.values())), options.only, options.target)
    cases = [_Chosen(p.case, p.gates, tuple(name for name in runs if p.case.id in had[name]), p.target) for p in chosen]
    return _plan(base.path, head.path, cases, options, arguments)


def _plan(
    base: Path | None,
    head: Path,
    cases: Sequence[_Chosen],
    options: Options,
    arguments: tuple[str, ...],
) -> Plan:
    policy = options.policy(PolicyKeys())
    options.check_devices(each.target for each in cases)
    planned = (
        PlannedCase(
            case=case,
            sides=sides,
            target=options.emulator_for(options.device_for(target)),
            gates=options.gates(gates, emulated=kind_of(target).emulated),
            design=design(policy.false_alarm_pct, len(cases), options.gates(gates)),
            measuring=options.measuring(MeasureSection(), AUTO_BUDGET_S, target),
            added=base is not None and "base" not in sides,
        )
        for case, gates, sides, target in cases
    )
    return Plan(
        created_at=now(),
        base=Revision(label=str(base)) if base else None,
        head=Revision(label=str(head)),
        policy=policy,
        skip_identical=False,
        cases=planning.related(list(planned), options),
        reproduce=(*(("compare", str(base)) if base else ("kernels",)), str(head), *arguments, *options.arguments()),
        only=options.only,
    )


def _borrow(side: SideFiles, source: RunFolder, folder: RunFolder) -> SideFiles:
    for name, old, new in ((side.model, source.models, folder.models), (side.runner, source.runners, folder.runners)):
        if name and not (old / name).is_dir():
            raise InputError(f"{old / name} is gone, so it cannot be measured. --recorded compares the stored figures.")
        if name and not (new / name).exists():
            files.link_folder(old / name, new / name)
    return side
